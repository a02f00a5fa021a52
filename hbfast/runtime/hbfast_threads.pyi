"""Only Cython calls into this module."""
