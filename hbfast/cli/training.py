"""`hbfast fit` and `hbfast compare`."""

import json
import sys
import time
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import hbfast
from hbfast import tuning
from hbfast.cli import output
from hbfast.cli.schema import Schema, infer_schema, roles
from hbfast.cli.scores import held_out_scores
from hbfast.cli.sources import Source, open_source, spelling_of
from hbfast.cli.spool import Spooled, ends_with_totals, own_rows, rereadable, split, spool
from hbfast.data.tables.columns import Coded
from hbfast.data.tables.spelling import NUMBER
from hbfast.losses import Quantile
from hbfast.runtime.files import replacing
from hbfast.runtime.ranks import Ranks
from hbfast.wording import counted

HOLDOUT = 0.1
# Options that pass straight to the estimator.
MODEL_OPTIONS = (
    "effort",
    "n_units",
    "metric",
    "hidden",
    "n_components",
    "rank",
    "basis",
    "solver",
    "max_iter",
    "loss",
    "quantile",
    "max_error",
    "class_weight",
    "max_time",
    "checkpoint",
    "checkpoint_interval",
)


def fit(arguments: Namespace) -> None:
    comm = _world() if arguments.mpi else None
    ranks = Ranks(comm)
    with ranks.ending_together(lambda error: output.note(f"error: On rank {ranks.rank}: {error!r}")):
        _fit(arguments, ranks, comm)


def _fit(arguments: Namespace, ranks: Ranks, comm: Any) -> None:
    with ranks.failing_together():
        if ranks.rank == 0:
            output.check_output(arguments.output, arguments.data, arguments.validation, arguments.checkpoint)
    schema, train = _table(arguments, ranks)
    model, n_without_target = _estimator(arguments, schema), sum(ranks.gather(train.n_without_target))
    if arguments.validation:
        held_out = _validation(arguments, schema, ranks)
        guides = {"X_val": Coded(held_out.X, schema.features), "y_val": held_out.y, "groups": train.groups}
    else:
        share = (0.0 if arguments.max_error else HOLDOUT) if arguments.holdout is None else arguments.holdout
        train, held_out = split(train, schema, share, arguments.seed, ranks)
        guides = {"groups": train.groups if _has_several_groups(train, ranks) else None}
    start = time.perf_counter()
    # Notes and the exit status come from these, so PYTHONWARNINGS must not drop them.
    with warnings.catch_warnings(record=True, action="default", category=UserWarning) as caught:
        model.fit(Coded(train.X, schema.features), train.y, comm=comm, **guides)
    seconds = time.perf_counter() - start
    n_rows, n_held_out = (sum(ranks.gather(len(part.X))) for part in (train, held_out))
    scores = held_out_scores(model, train, held_out, schema.features, ranks) if n_held_out else {}
    if ranks.rank > 0:
        return
    if not schema.classes and model.error_bars_ is None and len(held_out.X) >= tuning.MIN_ROWS_TO_JUDGE:
        model.calibrate(Coded(held_out.X, schema.features), held_out.y)
    output.note(*(str(each.message) for each in caught if each.category is not ConvergenceWarning))
    _name(model, schema)
    model.save(arguments.output)
    if unmet := [each.message for each in caught if each.category is ConvergenceWarning]:
        raise ValueError(f"{unmet[0]} The model is saved as {arguments.output} all the same.")
    facts = {
        "saved": str(arguments.output),
        "task": "classification" if schema.classes else "regression",
        "training_rows": n_rows,
        "held_out_rows": n_held_out,
        **({"rows_without_target": n_without_target} if n_without_target else {}),
        **scores,
        **({"worst_error": model.max_error_} if arguments.max_error else {}),
        **output.below_last_layer(model.network_),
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
    schema, rows = _table(arguments, Ranks())
    result = hbfast.compare(
        Coded(rows.X, schema.features),
        rows.y[:],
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
    facts = {"measure": result.measure, "training_rows": result.n_train, "test_rows": result.n_test}
    print(json.dumps(facts | {"is_clear": result.is_clear, "models": result.to_records()}) if as_json else result)


def save_figure(figure: Any, path: Path) -> None:
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:] or "png", dpi=100)
    output.note(f"Saved the picture {path}.")


def _table(arguments: Namespace, ranks: Ranks) -> tuple[Schema, Spooled]:
    spelling = spelling_of(arguments, may_change_roles=True)
    with ranks.failing_together():
        source = open_source(arguments.data, arguments, arguments.target[0])
        features, targets, _, _ = roles(source, arguments)
    groups = [] if arguments.groups is None else [source.find(arguments.groups)]
    with rereadable(source, features + targets + groups, ranks) as read:
        if not any(ranks.gather(next(iter(read(targets)), None) is not None)):
            raise ValueError(f"{source.path} has no rows of data.")
        schema, notes = infer_schema(source, read, arguments, spelling, ranks)
        with ranks.failing_together():
            rows = spool(source, read, schema, spelling, arguments.groups)
    _account_for(rows, source, notes, ranks)
    if not schema.classes and ends_with_totals(rows, ranks):
        raise ValueError(f"The last row of {source.path} has the total of the target. Remove it.")
    return schema, rows


def _validation(arguments: Namespace, schema: Schema, ranks: Ranks) -> Spooled:
    with ranks.failing_together():
        source = open_source(arguments.validation, arguments, arguments.target[0])
        rows = spool(source, own_rows(source, ranks), schema, spelling_of(arguments, may_change_roles=False))
    _account_for(rows, source, [], ranks)
    return rows


def _account_for(rows: Spooled, source: Source, notes: list[str], ranks: Ranks) -> None:
    n_rows, n_lost = ranks.sum(np.array([len(rows.X), rows.n_without_target])).tolist()
    if not n_rows:
        raise ValueError(f"{source.path} has no rows with a target.")
    lost = [f"Left out {counted(n_lost, 'row')} of {source.path} with no target."] if n_lost else []
    if ranks.rank == 0:
        output.note(*source.notes, *lost, *notes)


def _estimator(arguments: Namespace, schema: Schema) -> Any:
    task = "Classifier" if schema.classes else "Regressor"
    kind = getattr(hbfast, ("RBF" if arguments.plain else "HyperBF") + task)
    options = {name: getattr(arguments, name) for name in MODEL_OPTIONS if getattr(arguments, name) is not None}
    if "quantile" in options and options.setdefault("loss", Quantile.name) != Quantile.name:
        raise ValueError("--quantile goes with --loss quantile.")
    for name in options.keys() - kind().get_params():
        raise ValueError(
            f"--{name.replace('_', '-')} does not apply to a {'plain RBF ' * arguments.plain}{task.lower()}."
        )
    if "class_weight" in options:
        options["class_weight"] = _class_weight(arguments.class_weight, schema.classes)
    return kind(random_state=arguments.seed, n_threads=arguments.threads, verbose=sys.stderr.isatty(), **options)


def _class_weight(given: list[str], classes: tuple[str, ...]) -> dict[int, float] | str:
    """By class number."""
    if given == ["balanced"]:
        return given[0]
    pairs = [text.rpartition("=")[::2] for text in given]
    if not all(label in classes and NUMBER.fullmatch(weight) for label, weight in pairs):
        raise ValueError(f"--class-weight takes 'balanced', or CLASS=WEIGHT for any of {list(classes[:20])}.")
    return {classes.index(label): float(weight) for label, weight in pairs}


def _has_several_groups(rows: Spooled, ranks: Ranks) -> bool:
    """Of two, only one is left to train on."""
    ends = [] if rows.groups is None or not len(rows.groups) else [rows.groups.min(), rows.groups.max()]
    return len(set().union(*ranks.gather(ends))) > 1


def _name(model: Any, schema: Schema) -> None:
    """The model was trained on class numbers."""
    model.target_names_ = [column.name for column in schema.targets]
    if schema.classes:
        model.classes_ = schema.typed_classes()
        if isinstance(model.class_weight, dict):
            model.class_weight = {
                model.classes_[number].item(): weight for number, weight in model.class_weight.items()
            }


def _world() -> Any:
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError("--mpi needs mpi4py: install hbfast's extra [mpi].") from error
    return MPI.COMM_WORLD
