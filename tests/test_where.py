"""Row selections, against Python's own exact arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galscale import GalscaleError
from galscale.tables.layout import Array, as_columns
from galscale.tables.where import Selection

ID = 50000000000673577
ARRAYS = {
    "halo_id": ID + np.arange(4),
    "flags": np.array([0, 16, 17, 1], "u2"),
    "mass": np.array([0, 1e9, 3e10, np.nan], "f4"),
    "central": np.array([True, False, True, False]),
}
COLUMNS = as_columns({n: Array(("halo",), (4,), v.dtype, {}) for n, v in ARRAYS.items()}, {})


def rows(text):
    return np.flatnonzero(Selection(text, COLUMNS).mask(ARRAYS, 4)).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"halo_id == {ID}", [0]),
        ("halo_id == 5.0000000000673578e16", [1]),
        (f"halo_id > {ID + 1}.0", [2, 3]),
        ("halo_id == 5 * 10**16 + 673579", [2]),
        (f"halo_id in ({ID}, {ID + 3}, 0.5, 1e30)", [0, 3]),
        (f"halo_id not in [{ID + 1}]", [0, 2, 3]),
        ("halo_id % 2 == 0", [1, 3]),
        ("halo_id < 1e400 and flags > -1", [0, 1, 2, 3]),
        ("flags - 1 < 0", [0]),
        ("not flags & 16", [0, 3]),
        ("flags & ~1", [1, 2]),
        ("1e8 < mass <= 1e9", [1]),
        ("mass in (3e10, 0)", [0, 2]),
        ("log10(mass) > 9.5 or isnan(mass)", [2, 3]),
        ("mass**4 > 1e40 and isfinite(mass**4)", [2]),
        ("(mass > 1) & ~central", [1]),
        ("\n central == true\n and mass > 0", [2]),
        ("mass < 9**9**9**9", [0, 1, 2]),
        ("1 > 2", []),
    ],
)
def test_conditions(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "Use columns"),
        ("mass.__class__", "Use columns"),
        ("[x for x in mass]", "Use columns"),
        ("(lambda: 1)()", "Use columns"),
        ("mass == 'a'", "Use columns"),
        ("1 << 10**12", "Use columns"),
        ("mass = 1", "== for equality"),
        ("mass > 1\0", "cannot be read"),
        ("mas > 1", "Did you mean mass"),
        ("mass", "expected a condition"),
        ("mass > 1e10 & central", "bind before"),
        ("halo_id > 5 & flags < 3", "bind before"),
        ("halo_id * 1000 > 0", "overflows"),
        (f"halo_id < {ID}.5", "fraction"),
        ("flags in halo_id", "list of numbers"),
        ("-" * 5000 + "mass > 0", "too deeply"),
        ("", "must be a condition"),
    ],
    ids=lambda text: text[:30].replace("\0", ""),
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(GalscaleError, match=message):
        rows(text)


def joined_by(*operators):
    def join(parts):
        return st.tuples(parts, st.sampled_from(operators), parts).map(lambda p: f"({' '.join(p)})")

    return join


TERMS = st.sampled_from(["halo_id", "flags", "central", "3", "-1", str(ID), str(ID + 2)])
SUMS = st.recursive(TERMS, joined_by("+", "-"), max_leaves=4)
COMPARISONS = joined_by("<", "<=", "==", "!=", ">")(SUMS)


@given(st.recursive(COMPARISONS, joined_by("and", "or", "and not"), max_leaves=4))
def test_integer_conditions_equal_pythons(text):
    each = [{name: values[row].item() for name, values in ARRAYS.items()} for row in range(4)]
    assert rows(text) == [row for row in range(4) if eval(text, each[row])]


WORDS = [*ARRAYS, "0", "2.5", "1e19", "True", "-1", "10**30", "abs(central)", "(1, 2)", "~True"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "&", "|", "<", "==", "in", "and", "is"]


@given(st.recursive(st.sampled_from(WORDS), joined_by(*OPERATORS), max_leaves=5))
def test_any_mixture_selects_or_is_refused(text):
    try:
        selected = rows(text)
    except GalscaleError as refusal:
        selected = [] if str(refusal).startswith("--where has") else None
    assert set(selected) <= {0, 1, 2, 3}
