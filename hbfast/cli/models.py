"""The commands on a saved model: `predict`, `info` and `export`."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import hbfast
from hbfast.cli import output
from hbfast.cli.sources import Source, open_source, spelling_of
from hbfast.data.tables.cells import distinct
from hbfast.data.tables.encoder import Encoder
from hbfast.data.tables.spelling import NUMBER
from hbfast.estimators.features import numbered_names
from hbfast.network.model import Network
from hbfast.runtime.files import is_open_as, replacing
from hbfast.runtime.threads import resolve_threads
from hbfast.uncertainty.novelty import novel_deviations
from hbfast.wording import counted


class Predictions:
    """One row for each of a file's."""

    def __init__(self, model: Any, arguments: Namespace) -> None:
        self._model, self._arguments, self._network = model, arguments, getattr(model, "network_", model)
        self._classes = getattr(model, "classes_", None)
        if arguments.probabilities and self._classes is None:
            raise ValueError(f"--probabilities needs a classifier, and {arguments.model} is not one.")
        if arguments.interval is not None:
            _require_error_bars(model, arguments)
        if isinstance(model, Network):
            has_names, gaps = bool(model.feature_names), np.full(model.n_features, np.nan)  # which it then refuses
            self._encoder = Encoder.filling(model.feature_names or numbered_names(model.n_features), gaps)
        else:
            has_names, self._encoder = hasattr(model, "feature_names_in_"), model._table_encoder()
        if self._encoder.projection:
            raise ValueError(f"{arguments.model} was fitted on a sparse matrix, so it predicts only from Python.")
        names = [self._encoder.columns[place].name for place in self._encoder.used]
        self._source = source = open_source(arguments.data, arguments, names[0] if has_names else None)
        self._features = source.find_all(names) if has_names else _by_position(source, self._encoder)
        self._kept, source.keeps_empty_rows = source.find_all(arguments.keep), len(self._features) == len(source.names)
        self.notes: list[str] = []

    @property
    def header(self) -> list[str]:
        kept, n_outputs = [self._source.names[place] for place in self._kept], self._network.n_outputs
        single = n_outputs == 1 or self._classes is not None
        unnamed = ["prediction"] if single else [f"prediction_{number}" for number in range(n_outputs)]
        targets = ["predicted " * (name in kept) + name for name in getattr(self._model, "target_names_", unnamed)]
        classes = getattr(self._model, "classes_", ()) if self._arguments.probabilities else ()
        ends = [f"{name}_{end}" for name in targets for end in ("lower", "upper") if self._arguments.interval]
        return [
            *kept,
            *targets,
            *("predicted " * (name in kept) + name for name in ends),
            *(f"p({label})" for label in classes),
        ]

    def __iter__(self) -> Iterator[list[Any]]:
        encoder, spelling = self._encoder, spelling_of(self._arguments, may_change_roles=False)
        n_gaps, n_rows = np.zeros(len(encoder.columns), int), 0
        chunks = self._source.chunks(self._features + self._kept)
        for values, chunk in self._source.coded(chunks, encoder.columns, spelling):
            n_gaps, n_rows = n_gaps + np.isnan(values).sum(axis=0), n_rows + len(values)
            kept = [
                np.array(texts, object)[which] for texts, which in map(distinct, chunk.columns[len(self._features) :])
            ]
            yield from map(list, zip(*kept, *self._columns(values), strict=True))
        if not n_rows:
            raise ValueError(f"{self._source.path} has no rows of data.")
        self.notes = [*self._source.notes, *filter(None, [encoder.surprises(n_gaps)])]

    def _columns(self, values: np.ndarray) -> list[list[Any]]:
        inputs, n_threads = self._encoder(values), resolve_threads(self._arguments.threads)
        if coverage := self._arguments.interval:
            bars, loss = self._model.error_bars_, self._model.plan_.loss
            predicted, ends = bars.with_intervals(inputs, self._network, loss, n_threads, coverage)
            novel = novel_deviations(values, self._encoder, bars, self._network, loss, n_threads)
            ends = bars.widened(ends, novel, coverage)
            return np.c_[predicted, ends.reshape(len(inputs), 2 * self._network.n_outputs)].T.tolist()
        outputs = self._network.predict(inputs, n_threads=n_threads)
        predicted = outputs if self._model is self._network else self._model.plan_.loss.link(outputs)
        if self._classes is None:
            return predicted.T.tolist()
        labels = (self._classes.astype(str) if hasattr(self._model, "target_names_") else self._classes)[
            outputs.argmax(axis=1)
        ]
        return [labels.tolist(), *(predicted.T.tolist() if self._arguments.probabilities else ())]


def _require_error_bars(model: Any, arguments: Namespace) -> None:
    if not arguments.interval:
        raise ValueError("--interval takes the share of rows that an interval is to hold, such as 0.9.")
    if not hasattr(model, "error_bars_"):
        raise ValueError(f"--interval needs a regressor, and {arguments.model} is not one.")
    if model.error_bars_ is None:
        raise ValueError(f"{arguments.model} has no error bars. Fit it again, with some rows held out.")


def predict(arguments: Namespace) -> None:
    path: Path | None = None if arguments.output and is_open_as(arguments.output, 1) else arguments.output
    if path:
        output.check_output(path, arguments.model, arguments.data)
        if path.suffix.lower() in (".npy", ".npz", ".parquet", ".xlsx", ".json", ".gz", ".zst", ".bz2"):
            raise ValueError(f"predict writes CSV or TSV, so {path} is the wrong name for its output.")
    rows = Predictions(hbfast.load(arguments.model), arguments)
    if path:
        with replacing(path, "w", encoding="utf-8", newline="") as stream:
            count = output.write_csv(stream, rows.header, rows, "\t" if path.suffix == ".tsv" else ",")
        output.report({"saved": str(path), "rows": count}, arguments.json)
    else:
        # Held back until all rows have been read, so that a script never takes part of a table for the whole.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as held:
            (output.write_json if arguments.json else output.write_csv)(held, rows.header, rows)
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout)
    output.note(*rows.notes)


def info(arguments: Namespace) -> None:
    model = hbfast.load(arguments.model)
    network = getattr(model, "network_", model)
    inputs = list(network.feature_names or map(str, range(network.n_features)))
    encoder = getattr(model, "encoder_", None)
    names = list(model._column_names()) if encoder else inputs
    facts = {
        "model": type(model).__name__,
        **output.below_last_layer(network),
        "units": network.n_units,
        "metric": network.metric,
        "basis": network.basis,
        "parameters": network.n_parameters,
        "holds_training_rows": network.centers_are_rows or None,
        "features": len(names) if encoder and encoder.projection else names,
        "inputs": inputs if encoder else None,
        "outputs": network.n_outputs,
        "targets": getattr(model, "target_names_", None),
        "classes": list(map(str, model.classes_)) if hasattr(model, "classes_") else None,
    }
    if hasattr(model, "feature_importances_"):
        ranked = sorted(zip(names, model.feature_importances_.tolist(), strict=True), key=lambda pair: -pair[1])
        facts["importances"] = dict(ranked if arguments.json else ranked[:10])
    output.report(facts, arguments.json)


def export(arguments: Namespace) -> None:
    model = hbfast.load(arguments.model)
    paths = hbfast.export_c(getattr(model, "network_", model), arguments.folder, arguments.name)
    if getattr(model, "encoder_", None):
        output.note(f"The code takes encoded inputs, not the table's columns. {paths[0]} says what each is.")
    if hasattr(model, "plan_") and model.plan_.loss.logarithmic:
        output.note("The code gives the logarithm of the prediction.")
    output.report({"saved": list(map(str, paths))}, arguments.json)


def _by_position(source: Source, encoder: Encoder) -> list[int]:
    """For a model without feature names."""
    count = len(encoder.columns)
    if len(source.names) != count:
        raise ValueError(
            f"This model has no feature names, so {source.path} must have exactly its {counted(count, 'column')}, "
            f"in order, and it has {len(source.names)}."
        )
    if source.names != list(map(str, range(count))) and all(map(NUMBER.fullmatch, source.names)):
        raise ValueError(f"{source.path} starts with numbers, not a header. Add a line of column names.")
    return encoder.used
