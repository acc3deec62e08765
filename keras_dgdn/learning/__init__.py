"""Densities and linear learners, in NumPy and SciPy."""
