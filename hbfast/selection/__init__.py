"""From options and rows to a plan.

`options` turns what the user gave into a plan with no look at the rows. `hyperbf` improves on that within a `budget`:
a `search` gives `candidates` their `trials` and makes `changes` to the better ones, the best `blend` of them is found,
and `final` sizes it for all the rows. `onward` makes the plan for a network that is trained further, and `plain` for
plain RBF.
"""
