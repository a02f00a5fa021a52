"""scikit-learn's conventions around `training`, and `load`. Nothing numerical."""
