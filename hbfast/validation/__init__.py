"""Which rows to hold out, and how to score predictions of them. All four estimators and the command line use this.

`groups` finds the rows that give each other away, and `splits` keeps each group on one side. `scoring` turns outputs on
the held-out rows into one loss, and `held_out` hands the predictions on to the error bars.
"""
