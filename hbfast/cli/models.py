"""The commands on a saved model: `predict`, `info` and `export`."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from scipy.special import softmax

import hbfast
from hbfast.cli import output
from hbfast.cli.schema import Schema
from hbfast.cli.sources import Source, open_source
from hbfast.network.file import replacing
from hbfast.network.model import Network


def predict(arguments: Namespace) -> None:
    if arguments.output:
        output.check_output(arguments.output, arguments.model, arguments.data)
        if arguments.output.suffix.lower() in (".npy", ".npz", ".parquet", ".xlsx", ".json"):
            raise ValueError(f"predict writes CSV or TSV, so {arguments.output} is the wrong name for its output.")
    model = hbfast.load(arguments.model)
    network, classes = getattr(model, "network_", model), getattr(model, "classes_", None)
    if arguments.probabilities and classes is None:
        raise ValueError(f"--probabilities needs a classifier, and {arguments.model} is not one.")
    names = model.columns_["features"] if hasattr(model, "columns_") else network.feature_names
    source = open_source(arguments, names[0] if names else None)
    schema = _schema(model, network, source)
    header = schema.targets + [f"p({label})" for label in getattr(model, "classes_", ()) if arguments.probabilities]

    def rows() -> Iterator[list[Any]]:
        for X, _ in schema.read(source, with_targets=False):
            outputs = network.predict(X, n_threads=arguments.threads)
            if classes is None:
                yield from outputs.tolist()
            else:
                shares = softmax(outputs, axis=1)[:, : len(header) - 1].tolist()
                labels = classes[outputs.argmax(axis=1)].tolist()
                yield from ([label, *share] for label, share in zip(labels, shares, strict=True))

    if arguments.output:
        with replacing(arguments.output) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            count = output.write_csv(stream, header, rows(), "\t" if arguments.output.suffix == ".tsv" else ",")
        output.report({"saved": str(arguments.output), "rows": count}, arguments.json)
    else:
        # Held back until all rows have been read, so that a script never takes part of a table for the whole.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as held:
            (output.write_json if arguments.json else output.write_csv)(held, header, rows())
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout)
    output.note_rows_passed_over(source)


def info(arguments: Namespace) -> None:
    model = hbfast.load(arguments.model)
    network = getattr(model, "network_", model)
    names = list(network.feature_names or map(str, range(network.n_features)))
    facts = {
        "model": type(model).__name__,
        "units": network.n_units,
        "metric": network.metric,
        "basis": network.basis,
        "parameters": network.n_parameters,
        "features": names,
        "outputs": network.n_outputs,
        "targets": getattr(model, "columns_", {}).get("targets"),
        "classes": list(map(str, model.classes_)) if hasattr(model, "classes_") else None,
    }
    if hasattr(model, "feature_importances_"):
        ranked = sorted(zip(names, model.feature_importances_.tolist(), strict=True), key=lambda pair: -pair[1])
        facts["importances"] = dict(ranked if arguments.json else ranked[:10])
    output.report(facts, arguments.json)


def export(arguments: Namespace) -> None:
    paths = hbfast.export_c(Network.load(arguments.model), arguments.folder, arguments.name)
    output.report({"saved": list(map(str, paths))}, arguments.json)


def _schema(model: Any, network: Network, source: Source) -> Schema:
    """As `hbfast fit` recorded it; for a model from Python, by its feature names or else by position."""
    if hasattr(model, "columns_"):
        return Schema(**model.columns_)
    if not network.feature_names and len(source.names) != network.n_features:
        raise ValueError(
            f"This model has no feature names, so {source.path} must have exactly its {network.n_features} "
            f"columns, in order, and it has {len(source.names)}."
        )
    numbered = source.names == list(map(str, range(network.n_features)))
    if not (network.feature_names or numbered) and all(map(output.NUMBER.fullmatch, source.names)):
        raise ValueError(f"{source.path} starts with numbers, not a header. Add a line of column names.")
    single = network.n_outputs == 1 or hasattr(model, "classes_")
    targets = ["prediction"] if single else [f"prediction_{number}" for number in range(network.n_outputs)]
    return Schema(list(network.feature_names or source.names), {}, targets)
