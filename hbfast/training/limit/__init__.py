"""Meeting a limit on the error of every row, with few units.

`rounds` of training on a `pool` of rows, in which those that are missed count more and more, alternate with `growth`.
"""
