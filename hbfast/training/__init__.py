"""From rows to a `Network`.

Data goes one way: `rows` -> `scaling` -> the driver -> one gradient -> a solver -> `Network`. Threads,
chunks from disk and MPI ranks are all the same step, a sum over parts of the rows, and only `problem`
and `ranks` know of them. `search` picks a `Recipe` on a sample, and `hyperbf` follows it on all rows.
`plain` is the ordinary RBF network. Parameters here live in scaled inputs and scaled targets.
"""
