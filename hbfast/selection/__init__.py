"""From options and rows to a plan.

`options` turns what the user gave into a plan with no look at the rows. `hyperbf` improves on that: candidates have
`trials` on `folds` that stand for new points, and the plan is the `blend` of them that does best there. The candidates
are those that are `solved`, a linear model and kriging, and the free units that a `search` finds by `moves`, and
`growth` and `sizing` scale up. `onward` makes the plan for a network that is trained further, and
`plain` for plain RBF.
"""
