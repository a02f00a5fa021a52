"""The ahead-of-time kernels: `kernels.pxi`, built once per instruction set and float type."""
