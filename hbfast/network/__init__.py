"""The model: its metrics and bases, its evaluation and its file. Imports NumPy and the kernels only."""
