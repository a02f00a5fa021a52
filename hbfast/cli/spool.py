"""A file's rows as memory maps in a temporary folder, so that a table larger than memory can train."""

from pathlib import Path

import numpy as np

from hbfast.cli.schema import Schema
from hbfast.cli.sources import Source
from hbfast.runtime.ranks import Ranks

Part = tuple[np.ndarray, np.ndarray]


def spool(source: Source, schema: Schema, folder: Path, holdout: float, seed: int, ranks: Ranks) -> tuple[Part, Part]:
    """This rank's training rows, and on rank 0 the held-out rows, each as (X, y)."""
    rng, n_features = np.random.default_rng(seed), len(schema.feature_names)
    paths = folder / "train", folder / "held_out"
    seen_classes, start = np.empty(0), 0
    with paths[0].open("wb") as train, paths[1].open("wb") as held_out:
        for X, Y in schema.read(source, with_targets=True):
            table = np.hstack([X, Y])
            is_held_out = rng.random(len(X)) < holdout
            # The first row trains, and so does the first of each class, so that none is lost.
            classes, firsts = np.unique(Y[:, 0] if schema.classes else np.zeros(len(X)), return_index=True)
            is_held_out[firsts[~np.isin(classes, seen_classes)]] = False
            seen_classes = np.union1d(seen_classes, classes)
            is_ours = (start + np.arange(len(X))) % ranks.size == ranks.rank
            train.write(table[is_ours & ~is_held_out].data)
            held_out.write(table[is_held_out & (ranks.rank == 0)].data)
            start += len(X)

    def mapped(path: Path) -> Part:
        cells = np.memmap(path, np.float64, "r") if path.stat().st_size else np.empty(0)
        table = cells.reshape(-1, n_features + len(schema.targets))
        return table[:, :n_features], table[:, n_features] if len(schema.targets) == 1 else table[:, n_features:]

    return mapped(paths[0]), mapped(paths[1])
