"""From options and rows to a plan.

`options` turns what the user gave into a plan with no look at the rows. `hyperbf` improves on that by a `search`
on held-out `folds` and by `sizing`. `onward` makes the plan for a network that is trained further, and `plain` for
plain RBF.
"""
