"""The CPU back end: Numba kernels."""
