"""The proven optimum of a low-rank matrix problem, fast."""
