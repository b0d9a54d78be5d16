"""Figures and reports about stores."""
