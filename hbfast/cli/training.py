"""`hbfast fit` and `hbfast compare`."""

import json
import sys
import tempfile
import time
import warnings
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
from hbfast.cli.spool import Rows, split, spool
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
            output.check_output(arguments.output, arguments.data, arguments.validation, arguments.checkpoint)
    with _table(arguments, ranks, arguments.groups) as (schema, rows, folder):
        model = _estimator(arguments, schema)
        if arguments.validation:
            with ranks.failing_together():
                source = open_source(Namespace(**vars(arguments) | {"data": arguments.validation}), arguments.target[0])
                train, held_out = rows, spool(source, schema, None, folder / "held out", ranks)
            guides = {"X_val": held_out.X, "y_val": held_out.y, "groups": train.groups}
        else:
            train, held_out = split(rows, schema, arguments.holdout, arguments.seed, folder / "held out", ranks)
            guides = {"groups": train.groups if _has_several_groups(train, ranks) else None}
        start = time.perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            model.fit(train.X, train.y, comm=comm, **({} if arguments.plain else guides))
        seconds = time.perf_counter() - start
        n_rows, n_held_out = (sum(ranks.gather(len(part.X))) for part in (train, held_out))
        errors = _errors(model, held_out, ranks) if n_held_out else {}
        if ranks.rank > 0:
            return
        for warning in caught:
            output.note(str(warning.message))
        _name(model, schema)
        model.save(arguments.output)
        facts = {
            "saved": str(arguments.output),
            "task": "classification" if schema.classes else "regression",
            "training_rows": n_rows,
            "held_out_rows": n_held_out,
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
    with _table(arguments, Ranks()) as (schema, rows, _):
        result = hbfast.compare(
            rows.X,
            rows.y,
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
def _table(arguments: Namespace, ranks: Ranks, groups: str | None = None) -> Iterator[tuple[Schema, Rows, Path]]:
    """The column of `groups` is no feature."""
    with tempfile.TemporaryDirectory(prefix="hbfast-") as folder:
        with ranks.failing_together():
            source = open_source(arguments, arguments.target[0])
            drop = arguments.drop if groups is None or groups in arguments.drop else [*arguments.drop, groups]
            schema = infer_schema(source, arguments.target, arguments.categorical, drop, arguments.task)
            rows = spool(source, schema, groups, Path(folder, "rows"), ranks)
        if ranks.rank == 0:
            output.note_rows_passed_over(source)
            some = rows.y[:10_000]
            if not (arguments.task or schema.classes or (some % 1).any()) and len(np.unique(some)) <= min(
                30, len(some) / 4
            ):
                output.note(
                    "the target is a few whole numbers, taken as amounts. For classes, pass --task classification."
                )
        yield schema, rows, Path(folder)


def _estimator(arguments: Namespace, schema: Schema) -> Any:
    kind = getattr(
        hbfast, ("RBF" if arguments.plain else "HyperBF") + ("Classifier" if schema.classes else "Regressor")
    )
    options = {name: getattr(arguments, name) for name in MODEL_OPTIONS if getattr(arguments, name) is not None}
    for name in options.keys() - kind().get_params():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to a plain RBF network.")
    return kind(random_state=arguments.seed, n_threads=arguments.threads, verbose=sys.stderr.isatty(), **options)


def _has_several_groups(rows: Rows, ranks: Ranks) -> bool:
    """Of two, only one is left to train on."""
    ends = [] if rows.groups is None or not len(rows.groups) else [rows.groups.min(), rows.groups.max()]
    return len(set().union(*ranks.gather(ends))) > 1


def _errors(model: Any, rows: Rows, ranks: Ranks) -> dict[str, float]:
    """Over all ranks' rows."""
    anchor = np.concatenate(ranks.gather(np.array(rows.Y[:1])))[0]
    sums = np.zeros((5, rows.Y.shape[1]))
    for span in row_chunks(*rows.X.shape):
        errors, centred = model.predict(rows.X[span]).reshape(-1, len(anchor)) - rows.Y[span], rows.Y[span] - anchor
        sums += np.sum([np.ones_like(errors), errors != 0, errors**2, centred, centred**2], axis=1)
    count, n_wrong, squares, first, second = ranks.sum(sums)
    if hasattr(model, "classes_"):
        return {"held_out_error_rate": float(n_wrong[0] / count[0])}
    variation = second - first**2 / count
    scores = np.where(variation > 0, 1 - squares / np.where(variation > 0, variation, 1), squares == 0)
    return {"held_out_rmse": float(np.sqrt(np.mean(squares / count))), "held_out_r2": float(scores.mean())}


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
