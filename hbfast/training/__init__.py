"""Following a plan, from a dataset to a state. No plan is searched for here.

`hyperbf` trains free units, afresh or onward from a state, and `stream` takes one pass over a batch. Both go
`start` -> `objective` -> a solver, under a `monitor`. `plain` is the ordinary RBF network. Parameters here are in
the coordinates of a `ScaledDataset`.
"""
