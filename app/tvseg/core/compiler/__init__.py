"""Compiles kernels with Numba. It is imported only when a kernel is missing from the cache."""
