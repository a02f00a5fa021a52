"""From tables as people have them to the numbers that a network takes, in two steps.

The first needs no targets. `cells` reads any kind of table, `kinds` finds what each column holds, by the rules of
`spelling`, and `columns` codes each cell as one float. The second learns from the training rows: `choice` picks the
`inputs` that each column gives, `effects` learns a vector for each level, `imputation` a stand-in for each missing
number, and the `encoder` computes them all.
"""
