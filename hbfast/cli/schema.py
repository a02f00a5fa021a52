"""Which columns of a file are a model's features and targets, and how their cells become numbers."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hbfast.cli.output import note
from hbfast.cli.sources import Source, loosely

MAX_LEVELS = 1000
LOOKS_NUMERIC = re.compile(r"[-+\u2212(]?\W?\s?\d[\d.,'\s]*([eE][-+]?\d+)?\s?\W?")


@dataclass(frozen=True)
class Schema:
    features: list[str]
    levels: dict[str, list[str]]  # of each categorical feature, which becomes one 0/1 column per level
    targets: list[str]
    classes: list[str] | None = None

    @property
    def feature_names(self) -> list[str]:
        """The network's features: the numeric columns, then the levels."""
        indicators = [f"{name}={level}" for name, levels in self.levels.items() for level in levels]
        return self._numeric + indicators

    @property
    def _numeric(self) -> list[str]:
        return [name for name in self.features if name not in self.levels]

    def read(self, source: Source, with_targets: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of X and, if asked for, of the targets: numbers, or one column of class numbers."""
        numeric, categorical = self._numeric, dict(self.levels)
        if with_targets and self.classes:
            categorical[self.targets[0]] = self.classes
        elif with_targets:
            numeric = numeric + self.targets
        number_columns, text_columns = ([source.find(name) for name in names] for names in (numeric, categorical))
        start = 0
        for numbers, texts in source.chunks(number_columns, text_columns):
            for row, place in np.argwhere(~np.isfinite(numbers))[:1]:
                may_change_role = with_targets and numeric[place] in self.features
                raise _not_a_number(source, number_columns[place], start + row, may_change_role)
            codes = [
                _codes(source, name, levels, values, start)
                for (name, levels), values in zip(categorical.items(), texts.T, strict=True)
            ]
            indicators = [
                code[:, None] == np.arange(len(levels))
                for code, levels in zip(codes, self.levels.values(), strict=False)
            ]
            X = np.hstack([numbers[:, : len(self._numeric)], *indicators])
            yield X, codes[-1][:, None] if with_targets and self.classes else numbers[:, len(self._numeric) :]
            start += len(X)
        if not start:
            raise ValueError(f"{source.path} has no rows of data.")


def infer_schema(
    source: Source, targets: Sequence[str], categorical: Sequence[str], drop: Sequence[str], task: str | None
) -> Schema:
    target_columns, categorical_columns, dropped = (
        [source.find(name) for name in names] for names in (targets, categorical, drop)
    )
    named = target_columns + categorical_columns + dropped
    if len(set(named)) < len(named):
        raise ValueError("A column may be named only once among --target, --categorical, --drop and --groups.")
    features = [column for column in range(len(source.names)) if column not in target_columns + dropped]
    features = [column for column in features if source.names[column] or _is_used_without_name(source, column)]
    if not features:
        raise ValueError(f"{source.path} has no columns left to use as features.{source.advice}")
    classifies = task == "classification" or (task is None and _is_text(source, target_columns[0]))
    if classifies and len(targets) > 1:
        raise ValueError("Classification takes one --target.")
    return Schema(
        [source.names[column] for column in features],
        {source.names[column]: _levels(source, column, "Leave it out with --drop.") for column in categorical_columns},
        [source.names[column] for column in target_columns],
        _levels(source, target_columns[0], "Is it the right --target?") if classifies else None,
    )


def _is_used_without_name(source: Source, column: int) -> bool:
    """A column with neither name nor cells is no column at all."""
    for _, texts in source.chunks([], [column]):
        if value := next(filter(None, texts[:, 0]), None):
            raise ValueError(
                f"Column {column + 1} of {source.path} has no name, but holds {value!r}. "
                "Name it, or leave it out with --drop ''."
            )
    return False


def _is_text(source: Source, column: int) -> bool:
    """Whether a target is text. Numbers with a few slips, or oddly written, are not taken for classes."""
    for numbers, texts in source.chunks([column], [column]):
        if len(texts):
            numeric = np.isfinite(numbers[:, 0]) | [bool(LOOKS_NUMERIC.fullmatch(text)) for text in texts[:, 0]]
            booleans = set(texts[:, 0]) <= {"true", "false", "True", "False", ""}
            # By distinct values, so that a column that is mostly "NA" still counts as numbers.
            if len(set(texts[numeric, 0])) >= max(1, len(set(texts[~numeric, 0]) - {""})) and not booleans:
                return False
            if len(set(texts[:, 0])) > max(len(texts) / 2, 10):
                raise ValueError(
                    f"The target {source.names[column]!r} is text, such as {texts[0, 0]!r}, and mostly different "
                    "in each row. Write plain numbers, or pass --task classification if these are classes."
                )
            return True
    return False


def _levels(source: Source, column: int, advice: str) -> list[str]:
    levels: set[str] = set()
    for _, texts in source.chunks([], [column]):
        levels.update(texts[:, 0])
        if len(levels) > MAX_LEVELS:
            raise ValueError(f"Column {source.names[column]!r} has over {MAX_LEVELS:,} different values. {advice}")
    alike = sorted(sorted(levels), key=_gist)
    for one, other in itertools.pairwise(alike):
        if _gist(one) == _gist(other):
            note(f"column {source.names[column]!r} has both {one!r} and {other!r}, taken as different values.")
            break
    return sorted(levels - {""}) or ["?"]  # an empty cell is reported, with its row, when it is read


def _gist(level: str) -> str:
    return loosely(level).strip(" .")


def _codes(source: Source, name: str, levels: list[str], values: np.ndarray, start: int) -> np.ndarray:
    numbers = {level: number for number, level in enumerate(levels)}
    codes = np.array([numbers.get(value, -1) for value in values], int)
    for row in np.flatnonzero(codes < 0)[:1]:
        if not values[row]:
            raise _not_a_number(source, source.find(name), start + row, False)
        raise ValueError(
            f"Column {name!r} of {source.path} has {values[row]!r} in data row {start + row + 1}, a value that the "
            f"model has not seen. It knows {', '.join(map(repr, levels[:10]))}{', ...' * (len(levels) > 10)}."
        )
    return codes


def _not_a_number(source: Source, column: int, row: int, may_change_role: bool) -> ValueError:
    name, value = source.names[column], source.cell(column, row)
    place = f"Column {name!r} of {source.path}"
    or_drop = f", or leave the column out with --drop {name!r}" * may_change_role
    if not value:
        return ValueError(f"{place} has an empty cell in data row {row + 1}. Fill it in or remove the row{or_drop}.")
    if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", value):
        advice = "If that is a decimal comma, pass --decimal-comma; if it marks thousands, remove it."
    elif re.fullmatch(r"[-+]?\d*\.\d+", value):
        advice = "With --decimal-comma, a number cannot have a point."
    elif may_change_role:
        advice = f"Correct it, or use the column with --categorical {name!r}{or_drop}."
    else:
        advice = "Correct it or remove the row. If a target's values are classes, pass --task classification."
    return ValueError(f"{place} has {value[:60]!r} in data row {row + 1}, which is not a finite number. {advice}")
