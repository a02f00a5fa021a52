"""The plain RBF network: `units` are placed first, and linear algebra gives the weights.

With a unit on each row, that is the square system of the `nodes`. With fewer it is `linear` least squares, from which
a `softmax` starts.
"""
