"""What the commands write: reports, notes and tables of predictions."""

import csv
import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from hbfast.data.tables.spelling import NUMBER
from hbfast.network.model import Network
from hbfast.runtime.files import check_destination
from hbfast.wording import readable


def note(*messages: str) -> None:
    for message in messages:
        print(f"hbfast: {message}", file=sys.stderr)


def report(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts, allow_nan=False))
        return
    width = max(map(len, facts))
    for name, value in facts.items():
        if value is not None:
            print(f"{name.replace('_', ' '):{width}}  {_plain(value)}")


def below_last_layer(network: Network) -> dict[str, Any]:
    """Facts for a report, of any projection and hidden layers."""
    facts: dict[str, Any] = {"components": network.n_components} if network.n_components < network.n_features else {}
    return facts | ({"hidden_units": [len(layer.factors) for layer in network.hidden]} if network.hidden else {})


def check_output(path: Path, *inputs: Path | None) -> None:
    """Find a bad destination before the work, not after."""
    check_destination(path)
    if any(other and path.resolve() == other.resolve() for other in inputs):
        raise ValueError(f"The output {path} is also an input. Choose another name.")


def write_csv(stream: IO[str], header: list[str], rows: Iterable[list[Any]], delimiter: str = ",") -> int:
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_inert, header))
    count = 0
    for count, row in enumerate(rows, 1):  # noqa: B007
        writer.writerow(map(_inert, row))
    return count


def write_json(stream: IO[str], header: list[str], rows: Iterable[list[Any]]) -> None:
    stream.write(f'{{"columns": {json.dumps(header)}, "rows": [')
    for number, row in enumerate(rows):
        stream.write(", " * (number > 0) + json.dumps(row, default=str))
    stream.write("]}\n")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(cell, str) or NUMBER.fullmatch(cell):
        return cell
    # Where lists are split at semicolons or tabs, one inside a label starts a new cell.
    return re.sub(r"(^|(?<=[;\t\r\n]))(?=[\s\"]*[-=+@])", "'", cell)


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_plain(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(_plain, value[:30])) + f", ... ({len(value):,} in all)" * (len(value) > 30)
    return readable(value)
