"""A file's rows as memory maps in a temporary folder, so that a table larger than memory can train."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hbfast.cli.schema import Schema
from hbfast.cli.sources import Source
from hbfast.data.dataset import Dataset
from hbfast.data.holdout import rows_to_hold_out
from hbfast.network.inputs import row_chunks
from hbfast.runtime.ranks import Ranks


class Rows(NamedTuple):
    """One rank's."""

    X: np.ndarray
    Y: np.ndarray
    groups: np.ndarray | None = None

    @property
    def y(self) -> np.ndarray:
        return self.Y[:, 0] if self.Y.shape[1] == 1 else self.Y

    def head(self, count: int) -> "Rows":
        return Rows(self.X[:count], self.Y[:count], None if self.groups is None else self.groups[:count])


def spool(source: Source, schema: Schema, groups: str | None, path: Path, ranks: Ranks) -> Rows:
    """Ranks take the rows in turn. `groups` names the column that labels them."""
    n_features = len(schema.feature_names)
    chunks = (np.hstack(pair) for pair in schema.read(source, with_targets=True))
    table = _mapped(_own(chunks, ranks), n_features + len(schema.targets), path)
    rows = Rows(table[:, :n_features], table[:, n_features:])
    if groups is None:
        return rows
    return rows._replace(groups=_mapped(_own(_numbered(source, groups), ranks), 1, path.with_suffix(".groups"))[:, 0])


def split(rows: Rows, schema: Schema, share: float, seed: int, path: Path, ranks: Ranks) -> tuple[Rows, Rows]:
    """Those to train on, closed up in place, and the `share` that is held out."""
    held_out = np.zeros(len(rows.X), bool)
    if share:
        dataset = Dataset(rows.X, rows.Y, None, ranks, n_outputs=len(schema.classes or ()), groups=rows.groups)
        held_out[rows_to_hold_out(dataset, share, np.random.default_rng(seed))] = True
    if schema.classes:  # none may be lost
        labels = rows.y.astype(np.intp)
        held_out &= ranks.sum(np.bincount(labels[~held_out], minlength=len(schema.classes)))[labels] > 0
    n_features, width = rows.X.shape[1], rows.X.shape[1] + rows.Y.shape[1]
    spans, n_kept = list(row_chunks(len(held_out), width)), 0
    table = _mapped((np.hstack([rows.X[span], rows.Y[span]])[held_out[span]] for span in spans), width, path)
    for span in spans if held_out.any() else ():
        count = int(np.sum(kept := ~held_out[span]))
        for part in (part for part in rows if part is not None):
            part[n_kept : n_kept + count] = part[span][kept]
        n_kept += count
    return rows.head(len(held_out) - len(table)), Rows(table[:, :n_features], table[:, n_features:])


def _numbered(source: Source, name: str) -> Iterator[np.ndarray]:
    numbers: dict[str, int] = {}
    start = 0
    for _, texts in source.chunks([], [source.find(name)]):
        for row in np.flatnonzero(texts[:, 0] == "")[:1]:
            raise ValueError(
                f"Column {name!r} of {source.path} has an empty cell in data row {start + row + 1}. "
                "Give that row a group, or remove it."
            )
        start += len(texts)
        yield np.array([numbers.setdefault(text, len(numbers)) for text in texts[:, 0]], float)


def _own(chunks: Iterable[np.ndarray], ranks: Ranks) -> Iterator[np.ndarray]:
    start = 0
    for chunk in chunks:
        yield chunk[(ranks.rank - start) % ranks.size :: ranks.size]
        start += len(chunk)


def _mapped(chunks: Iterable[np.ndarray], width: int, path: Path) -> np.ndarray:
    with path.open("wb") as stream:
        for chunk in chunks:
            stream.write(np.ascontiguousarray(chunk, np.float64).data)
    return (np.memmap(path, np.float64, "r+") if path.stat().st_size else np.empty(0)).reshape(-1, width)
