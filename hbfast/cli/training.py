"""`hbfast fit` and `hbfast compare`."""

import json
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import hbfast
from hbfast.cli import output
from hbfast.cli.schema import Schema, infer_schema
from hbfast.cli.sources import open_source
from hbfast.cli.spool import Part, spool
from hbfast.network.file import replacing
from hbfast.network.inputs import row_chunks
from hbfast.runtime.ranks import Ranks

# Options that pass straight to the estimator.
MODEL_OPTIONS = ("effort", "n_units", "metric", "basis", "solver", "max_iter", "checkpoint", "checkpoint_interval")


def fit(arguments: Namespace) -> None:
    comm = _world() if arguments.mpi else None
    ranks = Ranks(comm)
    with ranks.failing_together():
        if ranks.rank == 0:
            output.check_output(arguments.output, arguments.data, arguments.checkpoint)
    with _table(arguments, arguments.holdout, ranks) as (schema, train, held_out):
        model = _estimator(arguments, schema)
        start = time.perf_counter()
        model.fit(*train, comm=comm)
        seconds = time.perf_counter() - start
        n_rows = sum(ranks.gather(len(train[0])))
        if ranks.rank > 0:
            return
        errors = _errors(model, *held_out, bool(schema.classes)) if len(held_out[0]) else {}
        _name(model, schema)
        model.save(arguments.output)
        facts = {
            "saved": str(arguments.output),
            "task": "classification" if schema.classes else "regression",
            "training_rows": n_rows,
            "held_out_rows": len(held_out[0]),
            **errors,
            "units": model.n_units_,
            "metric": model.network_.metric,
            "parameters": model.network_.n_parameters,
            "fit_seconds": seconds,
        }
        output.report(facts, arguments.json)


def compare(arguments: Namespace) -> None:
    if arguments.plot:
        output.check_output(arguments.plot, arguments.data)
        from hbfast.inspection import pictures
    with _table(arguments, 0, Ranks()) as (schema, train, _):
        result = hbfast.compare(
            *train,
            task="classification" if schema.classes else "regression",
            n_units=arguments.n_units,
            metrics=arguments.metric,
            random_state=arguments.seed,
            n_threads=arguments.threads,
            verbose=sys.stderr.isatty(),
        )
    print_comparison(result, arguments.json)
    if arguments.plot:
        figure, axes = pictures.pyplot.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
        pictures.error_against_size(result, ax=axes[0])
        pictures.error_against_time(result, ax=axes[1])
        save_figure(figure, arguments.plot)


def print_comparison(result: Any, as_json: bool) -> None:
    sizes = {"training_rows": result.n_train, "test_rows": result.n_test}
    print(json.dumps({"measure": result.measure, **sizes, "models": result.to_records()}) if as_json else result)


def save_figure(figure: Any, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:] or "png", dpi=100)
    output.note(f"saved the picture {path}.")


@contextmanager
def _table(arguments: Namespace, holdout: float, ranks: Ranks) -> Iterator[tuple[Schema, Part, Part]]:
    with tempfile.TemporaryDirectory(prefix="hbfast-") as folder:
        with ranks.failing_together():
            source = open_source(arguments, arguments.target[0])
            schema = infer_schema(source, arguments.target, arguments.categorical, arguments.drop, arguments.task)
            train, held_out = spool(source, schema, Path(folder), holdout, arguments.seed, ranks)
        if ranks.rank == 0:
            output.note_rows_passed_over(source)
            some = train[1][:10_000]
            if not (arguments.task or schema.classes or (some % 1).any()) and len(np.unique(some)) <= min(
                30, len(some) / 4
            ):
                output.note(
                    "the target is a few whole numbers, taken as amounts. For classes, pass --task classification."
                )
        yield schema, train, held_out


def _estimator(arguments: Namespace, schema: Schema) -> Any:
    kind = getattr(
        hbfast, ("RBF" if arguments.plain else "HyperBF") + ("Classifier" if schema.classes else "Regressor")
    )
    options = {name: getattr(arguments, name) for name in MODEL_OPTIONS if getattr(arguments, name) is not None}
    for name in options.keys() - kind().get_params():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to a plain RBF network.")
    return kind(random_state=arguments.seed, n_threads=arguments.threads, verbose=sys.stderr.isatty(), **options)


def _errors(model: Any, X: np.ndarray, y: np.ndarray, classifies: bool) -> dict[str, float]:
    if classifies:
        return {"held_out_error_rate": 1 - model.score(X, y)}
    squares = sum(np.sum((model.predict(X[rows]) - y[rows]) ** 2) for rows in row_chunks(*X.shape))
    return {"held_out_rmse": float(np.sqrt(squares / y.size)), "held_out_r2": model.score(X, y)}


def _name(model: Any, schema: Schema) -> None:
    """The model was trained on bare numbers; give it the file's names."""
    model.network_ = hbfast.Network(**model.network_.__getstate__() | {"feature_names": schema.feature_names})
    model.feature_names_in_ = np.array(schema.feature_names, object)
    model.columns_ = {"features": schema.features, "levels": schema.levels, "targets": schema.targets}
    if schema.classes:
        model.classes_ = np.array(schema.classes)


def _world() -> Any:
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError("--mpi needs mpi4py: install hbfast's extra [mpi].") from error
    return MPI.COMM_WORLD
