"""Which columns of a file are a model's features and targets, and what they hold."""

import re
from argparse import Namespace
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.cli.sources import Source
from hbfast.data.labels import require_classes
from hbfast.data.tables.columns import UNUSED, Column
from hbfast.data.tables.kinds import Reader, alike_levels, category, find_columns, tallies
from hbfast.data.tables.spelling import BOOLEANS, SURE_GAPS, Spelling
from hbfast.losses import LOSSES, SquaredError
from hbfast.runtime.ranks import Ranks

WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Schema(NamedTuple):
    features: tuple[Column, ...]
    targets: tuple[Column, ...]
    classes: tuple[str, ...] = ()
    allows_negatives: bool = True  # among the targets

    def typed_classes(self) -> np.ndarray:
        """As pandas would read them, if they can be written back as they were."""
        if all(map(WHOLE_NUMBER.fullmatch, self.classes)):
            return np.array(self.classes).astype(np.int64)
        return np.array([False, True] if self.classes == ("False", "True") else self.classes)

    def class_numbers(self) -> np.ndarray:
        """For each level of the target; NaN for a gap."""
        numbers = {_merged(label): number for number, label in enumerate(self.classes)}
        return np.array([numbers.get(_merged(level), np.nan) for level in self.targets[0].levels])


def infer_schema(
    source: Source, read: Reader, arguments: Namespace, spelling: Spelling, ranks: Ranks
) -> tuple[Schema, list[str]]:
    """With notes for the user."""
    features, targets, declared, notes = roles(source, arguments)
    names = [source.names[place] for place in targets]
    columns, classes = tuple(map(Column, names)), tuple[str, ...]()
    task = arguments.task or ("classification" if names[0] in source.categorical else None)
    if _classifies(read, targets[0], task, spelling, ranks, notes):
        if len(targets) > 1:
            raise ValueError("Classification takes one --target.")
        (tally,) = tallies(read, targets, targets, spelling, ranks)
        classes = _classes(set(tally.texts))
        require_classes(len(classes), tally.counts.total() * (not tally.overflows), f"The target {names[0]!r}")
        columns = (category(names[0], {"", *tally.texts}),)
        notes += alike_levels(category(names[0], classes))
    found, more = find_columns(
        lambda some: read([features[number] for number in some]),
        [source.names[place] for place in features],
        {number for number, place in enumerate(features) if place in declared},
        spelling,
        ranks,
    )
    if not (used := tuple(column for column in found if column.kind != UNUSED)):
        raise ValueError(f"{source.path} has no columns left to use as features. {' '.join(more)}{source.advice}")
    return Schema(used, columns, classes, not LOSSES[arguments.loss or SquaredError.name].logarithmic), notes + more


def roles(source: Source, arguments: Namespace) -> tuple[list[int], list[int], set[int], list[str]]:
    """The places of the features, the targets and the declared categories, and notes."""
    targets, declared = source.find_all(arguments.target), source.find_all(arguments.categorical)
    dropped = set(source.find_all(list(filter(None, [*arguments.drop, arguments.groups]))))
    if len(named := {*targets, *declared, *dropped}) < len(targets) + len(declared) + len(dropped):
        raise ValueError("A column may be named only once among --target, --categorical, --drop and --groups.")
    features, notes = [], []
    for place, name in enumerate(source.names):
        if place in declared or (place not in named and name and name not in source.index):
            features.append(place)
        elif place not in named and (name or "" not in arguments.drop):
            reason = f"{name!r} is a pandas index" if name else f"{place + 1} has no name, as with a pandas index"
            notes.append(f"Column {reason}, and is left out.")
    source.find_all([source.names[place] for place in features])  # which refuses two of one name
    typed = (place for place in features if source.names[place] in source.categorical)
    return features, targets, {*declared, *typed}, notes


def _classifies(
    read: Reader, target: int, task: str | None, spelling: Spelling, ranks: Ranks, notes: list[str]
) -> bool:
    """Numbers with some slips, or oddly written, are not taken for classes."""
    if task:
        return task == "classification"
    (tally,) = tallies(read, [target], (), spelling, ranks)
    counts = tally.counts
    if counts["boolean"] > counts["number"] or (
        counts["word"] > tally.n_numeric and len(tally.numbers) < len(tally.texts)
    ):
        return True
    is_few = len(tally.numbers) <= min(tuning.FEW_LEVELS, counts["number"] / 4)
    if is_few and all(number.is_integer() for number in tally.numbers):
        notes.append("The target is a few whole numbers, taken as amounts. For classes, pass --task classification.")
    return bool(counts["unit"] > tally.n_numeric and len(tally.texts) <= tuning.FEW_LEVELS)


def _classes(labels: set[str]) -> tuple[str, ...]:
    """Among codes such as "EU" and "AS", "NA" is one too."""
    named = {label for label in labels if label.lower() not in SURE_GAPS}
    if len(named) > 1 and all(len(label) == 2 and label.isupper() for label in named):
        named |= labels & {"NA"}
    kept = {_merged(label): label for label in sorted(named, key=lambda label: (-len(label), label))}.values()
    return tuple(sorted(kept, key=int if all(map(WHOLE_NUMBER.fullmatch, kept)) else str))


def _merged(label: str) -> str:
    """One class may be written as 1 and 1.0, or as True and TRUE."""
    whole = label.removesuffix(".0")
    return label.lower() if label.lower() in BOOLEANS else whole if WHOLE_NUMBER.fullmatch(whole) else label
