"""The defaults on every kind of data, over several seeds: `python -m benches.defaults [WORD ...] [--against FILE]`.

It is for deciding whether a rule earns its place. Save a run, change the rule, and run again against that file.
"""

import json
import os
import time
import warnings
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import log_loss

import hbfast
from benches.kinds import problems
from benches.tables import geometric_mean, publish, rmse, table


class Score(NamedTuple):
    error: float  # beside a constant's, and against the truth where that is known
    seconds: float  # on one core
    reported: float  # `validation_error_` over the error on new observations
    coverage: float  # of 90% intervals


def score(name: str, seed: int) -> Score:
    X, y, X_test, y_test, truth, estimator, options = problems()[name](np.random.default_rng(seed))
    model, start = getattr(hbfast, estimator)(random_state=seed, n_threads=1, **options or {}), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    seconds, reported = time.process_time() - start, model.validation_error_ or np.nan
    if hasattr(model, "classes_"):
        shares = np.tile(model.class_count_ / len(y), (len(y_test), 1))
        own, constant = (
            log_loss(y_test, each, labels=model.classes_) for each in (model.predict_proba(X_test), shares)
        )
        return Score(own / constant, seconds, reported / own, np.nan)
    predictions, truth = model.predict(X_test), y_test if truth is None else truth
    low, high = np.moveaxis(model.predict_interval(X_test, 0.9), -1, 0)
    error = rmse(predictions, truth) / rmse(0 * truth + y.mean(axis=0), truth)
    is_rmse = model.plan_.loss.quadratic
    reported = reported / rmse(predictions, y_test) if is_rmse else np.nan
    return Score(error, seconds, reported, float(np.mean((low <= y_test) & (y_test <= high))))


def report(scores: dict[str, np.ndarray], earlier: dict[str, np.ndarray]) -> str:
    """Each problem has a `Score` for each seed."""
    rows = []
    for name, own in scores.items():
        error, seconds, reported, _ = np.exp(np.log(own).mean(axis=0)).tolist()
        coverage = own[:, 3].mean()
        rows.append(
            [
                name,
                error,
                seconds,
                "" if np.isnan(reported) else reported,
                "" if np.isnan(coverage) else f"{coverage:.0%}",
            ]
        )
        rows[-1] += np.exp(np.log(own / earlier[name])[:, :2].mean(axis=0)).tolist() if earlier else []
    header = ["data", "error over a constant's", "seconds", "reported over true error", "90% intervals hold"]
    if not earlier:
        return table(header, rows)
    changes = np.log([own[:, :2] / earlier[name][:, :2] for name, own in scores.items()])
    luck = np.sqrt(changes[..., 0].var(axis=1, ddof=1).sum() / changes.shape[1]) / len(changes)
    error, seconds = (geometric_mean(np.exp(each).ravel()) for each in changes.T)
    summary = f"The error is {error:.3f} of the earlier run's, give or take {luck:.3f}, in {seconds:.2f} of the time."
    return table([*header, "error over the earlier", "time over the earlier"], rows) + f"\n\n{summary}"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the problems with one of these in their names")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="a JSON file for the scores")
    parser.add_argument("--against", type=Path, help="such a file from an earlier run, of as many seeds or more")
    arguments = parser.parse_args()
    names = [name for name in problems() if any(word in name for word in arguments.words or [""])]
    saved = json.loads(arguments.against.read_text()) if arguments.against else {}
    earlier = {name: np.array(saved[name])[: arguments.seeds] for name in names if saved}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = list(pool.map(score, *zip(*product(names, range(arguments.seeds)), strict=True)))
    scores = dict(zip(names, np.reshape(found, (len(names), arguments.seeds, -1)), strict=True))
    if arguments.save:
        arguments.save.write_text(json.dumps({name: own.tolist() for name, own in scores.items()}))
    if arguments.words or earlier:
        print(report(scores, earlier))
    else:
        publish("accuracy.md", "kinds", report(scores, earlier))


if __name__ == "__main__":
    main()
