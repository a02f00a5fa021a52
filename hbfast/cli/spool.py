"""A file's rows as numbers in temporary files, so that a table larger than memory can train."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hbfast.cli.schema import Schema
from hbfast.cli.sources import Source, Text
from hbfast.data.dataset import Dataset
from hbfast.data.disk import DiskArray
from hbfast.data.tables.cells import Chunk, distinct
from hbfast.data.tables.choice import with_flags_for_levels
from hbfast.data.tables.columns import Coded
from hbfast.data.tables.kinds import Reader
from hbfast.data.tables.spelling import Spelling
from hbfast.network.inputs import as_columns, row_chunks
from hbfast.runtime.ranks import Ranks
from hbfast.validation.splits import rows_to_hold_out


class Spooled(NamedTuple):
    """One rank's, coded."""

    X: DiskArray
    y: DiskArray
    groups: Any = None
    n_without_target: int = 0  # which were left out

    @classmethod
    def empty(cls, schema: Schema) -> "Spooled":
        return cls(DiskArray(len(schema.features)), DiskArray(*[len(schema.targets)] * (len(schema.targets) > 1)))


def own_rows(source: Source, ranks: Ranks) -> Reader:
    """Ranks take the rows in turn."""

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        for cells, rows in source.chunks(columns):
            own = slice((ranks.rank + 1 - rows[0]) % ranks.size, None, ranks.size)
            if rows[own]:
                yield Chunk([each[own] for each in cells] if ranks.size > 1 else cells, rows[own])

    return read


@contextmanager
def rereadable(source: Source, columns: Sequence[int], ranks: Ranks) -> Iterator[Reader]:
    """For these columns of this rank's rows. Text is parsed just once."""
    if not isinstance(source, Text):
        yield own_rows(source, ranks)
        return
    with tempfile.TemporaryFile(prefix="hbfast-") as file:
        schema, numbers = pa.schema([(str(column), pa.string()) for column in columns]), []
        with ranks.failing_together(), pa.ipc.new_stream(file, schema) as writer:
            for cells, rows in own_rows(source, ranks)(columns):
                writer.write_batch(pa.record_batch(cells, schema=schema))
                numbers.append(rows)

        def read(some: Sequence[int]) -> Iterator[Chunk]:
            file.seek(0)
            for batch, rows in zip(pa.ipc.open_stream(file), numbers, strict=True):
                yield Chunk([batch.column(str(column)) for column in some], rows)

        yield read


def spool(source: Source, read: Reader, schema: Schema, spelling: Spelling, groups: str | None = None) -> Spooled:
    """`groups` names the column that labels them."""
    columns, rows, has_target = (*schema.features, *schema.targets), Spooled.empty(schema), [np.zeros(0, bool)]
    class_numbers = schema.class_numbers()
    for values, chunk in source.coded(read(source.find_all([column.name for column in columns])), columns, spelling):
        X, Y = np.hsplit(values, [len(schema.features)])
        if schema.classes:
            if np.isnan(Y).any():
                raise ValueError(f"{source.path} has a class that training lacks. It has {list(schema.classes[:20])}.")
            Y = class_numbers[Y.astype(np.intp)]
        elif not schema.allows_negatives and (negative := (Y < 0).any(axis=1)).any():
            row = chunk.rows[int(negative.argmax())]
            raise ValueError(f"{source.path} has a negative target in data row {row}. Use another --loss.")
        has_target.append(kept := ~np.isnan(Y).any(axis=1))
        rows.X.append(X[kept])
        rows.y.append(Y[kept])
    kept = np.concatenate(has_target)
    labels = None if groups is None else np.concatenate([np.zeros(0, int), *_labels(source, read, groups)])[kept]
    return rows._replace(groups=labels, n_without_target=len(kept) - len(rows.X))


def ends_with_totals(rows: Spooled, ranks: Ranks) -> bool:
    """Whether a last target is the sum of the others, and far beyond any of them, as under a spreadsheet's table."""
    y = as_columns(rows.y)
    total, sizes = np.zeros(1), np.zeros(2)
    for span in row_chunks(*y.shape):
        total += (values := y[span][:, 0]).sum()
        sizes = np.sort(np.r_[sizes, np.abs(values)])[-2:]
    lasts, runner_up = np.concatenate(ranks.gather(y[-1:][:, 0])), np.sort(np.ravel(ranks.gather(sizes)))[-2]
    return bool((np.isclose(2 * lasts, ranks.sum(total), rtol=1e-4, atol=0) & (np.abs(lasts) > 3 * runner_up)).any())


def split(rows: Spooled, schema: Schema, share: float, seed: int, ranks: Ranks) -> tuple[Spooled, Spooled]:
    """Those to train on, and the `share` that is held out."""
    if not share:
        return rows, Spooled.empty(schema)
    held_out, spans = np.zeros(len(rows.X), bool), list(row_chunks(*rows.X.shape))
    places = with_flags_for_levels(Coded(rows.X, schema.features))
    dataset = Dataset(places, as_columns(rows.y), ranks=ranks, n_outputs=len(schema.classes), groups=rows.groups)
    held_out[rows_to_hold_out(dataset, share, np.random.default_rng(seed))] = True
    if schema.classes:  # none may be lost
        counts = np.zeros(len(schema.classes), int)
        for span in spans:
            counts += np.bincount(rows.y[span][~held_out[span]].astype(np.intp), minlength=len(counts))
        is_trained = ranks.sum(counts) > 0
        for span in spans:
            held_out[span] &= is_trained[rows.y[span].astype(np.intp)]
    train, rest = Spooled.empty(schema), Spooled.empty(schema)
    for span in spans:
        for whole, kept, held in zip(rows[:2], train[:2], rest[:2], strict=True):
            kept.append((values := whole[span])[~held_out[span]])
            held.append(values[held_out[span]])
    return train._replace(groups=None if rows.groups is None else rows.groups[~held_out]), rest


def _labels(source: Source, read: Reader, name: str) -> Iterator[np.ndarray]:
    """Hashes, on which ranks agree without a word."""
    for (cells,), rows in read([source.find(name)]):
        texts, which = distinct(cells)
        if (empty := np.array([not text for text in texts])[which]).any():
            raise ValueError(
                f"Column {name!r} of {source.path} has an empty cell in data row {rows[empty.argmax()]}. "
                "Give that row a group, or remove it."
            )
        hashes = [int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest()) for text in texts]
        yield np.array(hashes)[which]
