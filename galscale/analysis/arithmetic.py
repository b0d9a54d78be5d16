"""Arithmetic that gives NaN, and no warning, where there is no answer."""

import numpy as np


def log10(values: np.ndarray) -> np.ndarray:
    """NaN where there is none."""
    return np.log10(np.where(values > 0, values, np.nan))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where `bottom` is not positive."""
    return top / np.where(bottom > 0, bottom, np.nan)
