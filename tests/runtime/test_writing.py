import builtins
import io
import os

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import hbfast
from hbfast.cli.main import main
from hbfast.cli.training import save_figure


def test_files_are_written_where_locks_are_mandatory(tmp_path, monkeypatch):
    """As on an SMB share, a draft cannot be written through a second descriptor."""

    def open_unless_locked(file, *arguments, real_open=open, **options):
        if not isinstance(file, int) and os.fspath(file).endswith(".tmp"):
            raise PermissionError(file)
        return real_open(file, *arguments, **options)

    monkeypatch.chdir(tmp_path)
    for module in (builtins, io):
        monkeypatch.setattr(module, "open", open_unless_locked)
    X = np.linspace(0, 1, 20)[:, None]
    pd.DataFrame({"x": X[:, 0]}).to_csv("new.csv", index=False)
    model = hbfast.HyperBFRegressor(2, metric="diag", max_iter=2, checkpoint="run.npz").fit(X, X[:, 0])
    model.save("model.npz")
    assert main(["predict", "model.npz", "new.csv", "-o", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, model.predict(X), rtol=1e-6)
    assert all("model_predict" in path.read_text() for path in hbfast.export_c(model.network_, "."))
    for name, start in {"picture.png": b"\x89PNG", "picture.pdf": b"%PDF", "picture.svg": b"<?xml"}.items():
        save_figure(Figure((1, 1)), tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
