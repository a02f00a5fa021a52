"""Kernels compiled on first use for one shape and this CPU. They mirror `../cython/`, file by file."""
