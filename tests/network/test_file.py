import json
from pathlib import Path

import numpy as np
import oracle
import pytest

import hbfast
from hbfast import Network
from hbfast.runtime.files import replacing

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture
def path(tmp_path):
    oracle.random_network(np.random.default_rng(0), 5, 3, 2, "full").save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_a_network_comes_back_whole(tmp_path, metric):
    options = {"basis": "matern52", "dtype": "float32", "feature_names": list("äbcde"), "linear": metric != "diag"}
    net = oracle.random_network(np.random.default_rng(0), 5, 3, 2, metric, transform="matrix", **options)
    net.save(tmp_path / "no suffix")
    for load in (Network.load, hbfast.load):
        np.testing.assert_equal(load(tmp_path / "no suffix").__getstate__(), net.__getstate__())


@pytest.mark.parametrize("name", ["network", "regressor", "classifier", "plain"])
def test_files_of_format_1_always_load(name):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    model = hbfast.load(FORMAT_1 / f"{name}.npz")
    assert type(model).__name__ == expected[name]["class"]
    np.testing.assert_allclose(
        Network.load(FORMAT_1 / f"{name}.npz").predict(expected["X"]), expected[name]["outputs"], rtol=1e-9
    )
    if name == "classifier":
        assert model.predict(expected["X"]).tolist() == expected[name]["labels"]
        assert model.class_weight == {"low": 2.0}


def test_truncated_or_corrupt_files_are_refused(path):
    whole = path.read_bytes()
    middle = whole.index(np.load(path)["factors"].tobytes())
    for content in [
        *(whole[:size] for size in range(0, len(whole), 97)),
        whole[:middle] + b"garbage!" + whole[middle + 8 :],
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or corrupt"):
            hbfast.load(path)


@pytest.mark.parametrize(
    ("header_change", "array_change", "message"),
    [
        ({"version": 3}, {}, "newer.*upgrade hbfast"),
        ({"format": "hbfast checkpoint"}, {}, "it is a hbfast checkpoint"),
        ({"network": {}}, {}, "a part is missing"),
        ({"network": {"basis": "quintic"}}, {}, "a basis, 'quintic', that this release does not know"),
        ({"network": {"ranges": []}}, {}, "a setting, 'ranges', that this release does not know"),
        ({}, {"linear": None}, "a part is missing"),
        ({}, {"weights": np.ones((500, 2))}, "weights must have shape"),
        ({}, {"bias": np.array([0, np.inf])}, "bias has NaN or infinity"),
        ({}, {"bias": np.array([1, 2], object)}, "pickle"),
        ({"estimator": {"class": "Popen", "parameters": {}, "fitted": {}}}, {}, "a part is missing"),
    ],
)
def test_inconsistent_or_newer_files_are_refused(path, header_change, array_change, message):
    arrays = dict(np.load(path)) | array_change
    arrays["header"] = np.array(json.dumps(json.loads(arrays["header"].item()) | header_change).encode())
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(ValueError, match=f"model.npz.*{message}"):
        hbfast.load(path)


def test_a_failed_save_leaves_the_earlier_file_and_no_litter(path, monkeypatch):
    before, net = path.read_bytes(), Network.load(path)

    def fill_the_disk(stream, **arrays):
        stream.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        net.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_kill_leaves_one_draft_at_most_and_the_next_save_takes_it_away(path, python):
    code = f"""
import os, numpy as np, hbfast
net, np.savez = hbfast.Network.load({str(path)!r}), lambda *_, **__: os.kill(os.getpid(), 9)
for _ in range(3):
    os.waitpid(os.fork() or net.save({str(path)!r}), 0)
"""
    python(code)
    assert len(list(path.parent.iterdir())) == 2
    Network.load(path).save(path)
    assert list(path.parent.iterdir()) == [path]


def test_a_draft_in_use_is_left_alone_and_so_is_a_link_of_that_name(path):
    kept = path.with_name("kept")
    kept.write_text("kept")
    path.with_name(f".{path.name}.0.tmp").symlink_to(kept)
    with replacing(path) as first:
        first.write(b"first")
        with replacing(path) as second:
            second.write(b"second")
        assert path.read_text() == "second"
    assert (path.read_text(), kept.read_text()) == ("first", "kept")


def test_saving_again_keeps_the_files_permissions(path):
    path.chmod(0o600)
    Network.load(path).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
