"""Whole numbers that were given as text: codes for levels, or amounts after all?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.additive import Term, backfit, shrunk
from hbfast.data.dataset import Dataset
from hbfast.data.tables.bins import curve_along
from hbfast.data.tables.columns import NUMBER, Column
from hbfast.data.tables.effects import MAX_SHAPED, summarised_targets
from hbfast.data.tables.inputs import Inputs, Value


def settled(columns: Sequence[Column], rows: Dataset, planned: Sequence[Inputs]) -> tuple[Column, ...]:
    """Such a column is amounts if a plan says so, or if its order explains more of the targets than its levels do."""
    doubtful = [place for place, column in enumerate(columns) if column.may_be_amounts]
    if planned or not doubtful:
        amounts = [each.column for each in planned if type(each) is Value and each.column in doubtful]
    else:
        amounts = _ordered(columns, doubtful, rows)
    return tuple(
        Column(column.name) if place in amounts else replace(column, may_be_amounts=False)
        for place, column in enumerate(columns)
    )


def _ordered(columns: Sequence[Column], doubtful: list[int], rows: Dataset) -> list[int]:
    sample = rows.summary.without_negligible()
    values = [columns[place].amounts[sample.X[:, place].astype(np.intp)] for place in doubtful]
    values += [own for own, column in zip(sample.X.T, columns, strict=True) if column.kind == NUMBER][:MAX_SHAPED]
    curves = list(map(curve_along, values))
    levels = [Term(sample.X[:, place].astype(np.intp), len(columns[place].levels), shrunk) for place in doubtful]
    fits = backfit(curves + levels, summarised_targets(sample, rows.n_outputs * rows.has_classes), sample.masses)
    pairs = zip(doubtful, fits, fits[len(curves) :], strict=False)
    return rows.agreed([place for place, own, other in pairs if own.evidence > max(other.evidence, tuning.EVIDENCE)])
