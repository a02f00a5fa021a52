"""The command's arguments, and its way of failing: one line on standard error, and a status above zero."""

import io
import os
import signal
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import hbfast
from hbfast.kernels.bases import BASES
from hbfast.network.metrics import METRICS

MODULES = {
    "fit": "training",
    "compare": "training",
    "predict": "models",
    "info": "models",
    "export": "models",
    "demo": "demo",
}
MANY: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "COLUMN", "default": []}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"hbfast: error: {message}. See '{self.prog} --help'.\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if argv is None and not getattr(arguments, "mpi", False):  # a rank that waits for the others could not act on it
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts are removed
    try:
        # Imported late, so that --help does not wait for scikit-learn.
        run = getattr(import_module(f"hbfast.cli.{MODULES[arguments.command]}"), arguments.command)
        with warnings.catch_warnings(action="default", category=UserWarning):  # they are notes
            warnings.showwarning = lambda message, *_, **__: print(f"hbfast: {message}", file=sys.stderr)
            run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        return 141
    except KeyboardInterrupt:
        print("hbfast: interrupted.", file=sys.stderr)
        return 130
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        print(f"hbfast: error: {' '.join(str(error).split()) or 'out of memory.'}", file=sys.stderr)
        return 1
    return 0


def build_parser() -> ArgumentParser:
    parser = Parser(prog="hbfast", description="Train and use hyper basis function networks.")
    parser.add_argument("--version", action="version", version=f"hbfast {hbfast.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *groups: Callable[[ArgumentParser], None]) -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for add_group in groups:
            add_group(subparser)
        subparser.add_argument("--json", action="store_true", help="write the result as JSON")
        return subparser

    fit = command("fit", "train a model on a table and save it", _data, _columns, _seed, _threads)
    fit.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="the .npz file to write")
    judging = fit.add_mutually_exclusive_group()
    judging.add_argument(
        "--holdout",
        type=_share,
        metavar="SHARE",
        help="kept back to report the error (default 0.1; 0 with --max-error)",
    )
    judging.add_argument("--validation", type=Path, metavar="FILE", help="rows to choose by and to report the error on")
    fit.add_argument("--groups", metavar="COLUMN", help="rows with one value of it are held out together")
    fit.add_argument("--plain", action="store_true", help="fit a plain RBF network")
    fit.add_argument("--effort", type=float, metavar="FACTOR", help="scales the time that a fit takes (default 1)")
    fit.add_argument(
        "--max-time", type=float, metavar="SECONDS", help="stop training in time, with the best model so far"
    )
    fit.add_argument("--n-units", "--units", type=_at_least(1), metavar="K", help="default: chosen from the data")
    fit.add_argument("--metric", choices=METRICS, help="default: chosen from the data")
    fit.add_argument("--hidden", type=_at_least(1), nargs="+", metavar="K", help="the units in each hidden layer")
    fit.add_argument("--n-components", type=_at_least(1), metavar="N", help="learn a projection to so many dimensions")
    fit.add_argument("--rank", type=_at_least(1), metavar="N", help="of hidden and lowrank units (default 4)")
    fit.add_argument("--basis", choices=["auto", *BASES], help="default: chosen from the data")
    fit.add_argument("--solver", choices=("adam", "lbfgs", "lm", "gd"), help="default: chosen from the data")
    fit.add_argument("--max-iter", type=_at_least(1), metavar="N", help="Adam's passes, or another solver's iterations")
    fit.add_argument("--loss", choices=("squared_error", "huber", "poisson", "quantile"), help="default: squared_error")
    fit.add_argument(
        "--quantile", type=_share, metavar="SHARE", help="which one --loss quantile predicts (default 0.5)"
    )
    fit.add_argument(
        "--max-error", type=float, metavar="LIMIT", help="grow a small network until every row is this near"
    )
    fit.add_argument("--class-weight", nargs="+", action="extend", metavar="CLASS=WEIGHT", help="or 'balanced'")
    fit.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="the same command, run again, goes on from this file"
    )
    fit.add_argument("--checkpoint-interval", type=float, metavar="SECONDS", help="default: 60")
    fit.add_argument("--mpi", action="store_true", help="share the rows among the ranks of mpiexec or srun")

    predict = command("predict", "write one prediction for each row of a table", _model, _data, _threads)
    predict.add_argument("-o", "--output", type=Path, metavar="CSV", help="default: standard output")
    predict.add_argument("--keep", **MANY, help="columns to copy into the output, such as identifiers")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument("--interval", type=_share, metavar="SHARE", help="add the ends of an interval, such as 0.9")

    compare = command("compare", "set HyperBF against plain RBF on a table", _data, _columns, _seed, _threads)
    compare.set_defaults(groups=None, loss=None)
    compare.add_argument("--n-units", "--units", type=_at_least(1), nargs="+", metavar="K", help="the sizes to try")
    compare.add_argument("--metric", choices=METRICS, nargs="+", help="the metrics to try")
    compare.add_argument("--plot", type=Path, metavar="PICTURE", help="draw error against size and time")

    command("info", "describe a saved model", _model)

    export = command("export", "write a saved model as C and Fortran source", _model)
    export.add_argument("folder", type=Path)
    export.add_argument("--name", default="model", help="of the files, and the functions' prefix (default: model)")

    demo = command("demo", "compare HyperBF with plain RBF on real terrain, and draw both", _seed, _threads)
    demo.add_argument("-o", "--output", type=Path, default=Path("hbfast-demo.png"), metavar="PICTURE")
    return parser


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a saved .npz model")


def _data(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a CSV or TSV file with a header, a .parquet file or a .npy array")
    decimals = parser.add_mutually_exclusive_group()
    decimals.add_argument("--decimal-comma", action="store_true", help="numbers are written like 3,14 and 4.950,5")
    decimals.add_argument("--decimal-point", action="store_true", help="4.950 is 4.95, even where it could be 4950")
    parser.add_argument("--dates", choices=("dmy", "mdy", "ymd"), help="the order in dates like 01/02/2024")
    parser.add_argument(
        "--encoding", type=_codec, default="utf-8", metavar="CODEC", help="such as cp1252 (default utf-8)"
    )
    parser.add_argument("--separator", metavar="TEXT", help="default: a comma, semicolon, tab or bar, as the file has")


def _columns(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", required=True, action="append", metavar="COLUMN", help="what to predict; repeat for several"
    )
    parser.add_argument(
        "--task", choices=("regression", "classification"), help="default: text or categories mean classification"
    )
    parser.add_argument("--categorical", **MANY, help="numbers that are really categories")
    parser.add_argument("--drop", **MANY, help="columns to leave out")


def _seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=_at_least(0), default=0, help="default: 0")


def _threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=_at_least(1), metavar="N", help="default: all cores")


def _at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise ArgumentTypeError(f"expected a whole number from {lowest} up, not {text!r}")
        return int(text)

    return whole_number


def _codec(name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise ArgumentTypeError(f"expected one of Python's text codecs, such as cp1252, not {name!r}") from None


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise ArgumentTypeError(f"expected a share from 0 to under 1, not {text!r}")
    return float(text)
