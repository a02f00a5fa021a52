"""Choosing the plan for a plain RBF network.

The `search` tries bases, widths and stretches of the features. A judge scores each on rows that it holds out, singly
and in blocks as large as the `gaps` between them: `exact` for a unit on every row, and `placed` for fewer. The
`criterion` turns those errors into one number. Kriging instead takes all from its `likelihood`.
"""
