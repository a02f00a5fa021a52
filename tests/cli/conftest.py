import numpy as np
import pandas as pd
import pytest

from hbfast.cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hbfast_command(capsys):
    def run(*arguments, status=0):
        try:
            code = main(list(arguments))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        if status:
            assert (out, err.count("\n")) == ("", 1)
        return err if status else out

    return run


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (200, 2)).round(3), columns=["Größe", "flow rate"])
    frame["y"] = (np.sin(2 * frame["Größe"]) + frame["flow rate"]).round(3)
    frame.to_csv("clean.csv", index=False)
    return frame
