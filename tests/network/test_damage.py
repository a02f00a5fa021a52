"""A damaged model file is refused by name, or predicts exactly what it did."""

import copy
import json
import re

import numpy as np
import pandas as pd
import pytest

import hbfast
from hbfast.cli.main import main


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("damage")
    table = pd.DataFrame({"size": rng.normal(size=120), "kind": rng.choice(list("abc"), 120)})
    y = np.sin(table["size"]) + (table["kind"] == "a") + rng.normal(0, 0.1, 120)
    hbfast.HyperBFRegressor(random_state=0).fit(table, y).save(folder / "table.npz")
    # Members longer than one read of the archive, whose checksum is then not met by chance.
    hbfast.Network(rng.normal(size=(900, 1)), 9.0, rng.normal(size=(900, 2)), metric="global").save(folder / "wide.npz")
    table[:5].to_csv(folder / "rows.csv", index=False)
    return folder, {"table.npz": table[:5], "wide.npz": table[["size"]][:5].to_numpy()}


def damaged(whole, rng):
    """Most of the damage is to the headers of the archive and of its members."""
    landmarks = [found.start() for found in re.finditer(rb"\x93NUMPY|PK\x01\x02|PK\x03\x04|PK\x05\x06", whole)]
    at = min(len(whole) - 1, rng.choice([*landmarks, rng.integers(len(whole))]) + int(rng.exponential(25)))
    flipped, noise = bytes([whole[at] ^ 1 << rng.integers(8)]), rng.bytes(4)
    put, n_lost = [(flipped, 1), (flipped, 1), (noise, 4), (bytes(64), 64), (noise, 0), (b"", 3)][rng.integers(6)]
    return whole[:at] + put + whole[at + n_lost :]


@pytest.mark.parametrize("name", ["table.npz", "wide.npz"])
def test_damaged_bytes(saved, name, tmp_path):
    (folder, rows), rng, path = saved, np.random.default_rng(1), tmp_path / name
    whole, expected, refusals = (folder / name).read_bytes(), hbfast.load(folder / name).predict(rows[name]), []
    for _ in range(500):
        path.write_bytes(damaged(whole, rng))
        try:
            model = hbfast.load(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            np.testing.assert_array_equal(model.predict(rows[name]), expected)
    assert len(refusals) > 250
    assert all(refusal.startswith(f"Cannot read {path}") for refusal in refusals)


def places_in(value, place=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*place, key)
        yield from places_in(child, (*place, key))


@pytest.mark.filterwarnings("ignore")
def test_edited_attributes_never_end_in_a_traceback(saved, tmp_path, capsys):
    (folder, _), rng, path = saved, np.random.default_rng(2), str(tmp_path / "edited.npz")
    arrays = dict(np.load(folder / "table.npz"))
    header = json.loads(arrays["header"].item())
    for *parents, key in list(places_in(header["estimator"]["fitted"], ("estimator", "fitted")))[::2]:
        part = edited = copy.deepcopy(header)
        for parent in parents:
            part = part[parent]
        part[key] = [None, "text", -1, []][rng.integers(4)]
        np.savez(path, **arrays | {"header": np.array(json.dumps(edited).encode())})
        main(["info", path]) or main(["predict", path, str(folder / "rows.csv"), "--interval", "0.9"])
    assert capsys.readouterr().err.count("its parts do not work together") > 10
