"""Error bars for a regressor, from its errors on held-out rows (docs/model.md has the formulas).

An error's size is the product of what the `gaps` between the rows allow and of a `regression` on the place, the
prediction and its slope. What is left has `quantiles` of its own. `calibration` fits all that, and `bars` applies it.
"""
