"""The plain RBF network: `units` are placed first, then `linear` algebra gives the weights."""
