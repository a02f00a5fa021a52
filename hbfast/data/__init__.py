"""Rows, wherever they are, and their scaling.

A `Dataset` is in the user's units and a `ScaledDataset` in those of training. Chunks from disk and MPI ranks
are both parts of the rows, and the floors above see only sums over them.
"""
