"""help() gives each public name's parameters with their defaults, and an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest
from matplotlib import pyplot

import hbfast
from hbfast.inspection.comparison import Comparison
from hbfast.training.plan import HyperBFPlan, RBFPlan

TOP = [getattr(module, name) for module in (hbfast, hbfast.plot) for name in module.__all__ if name != "__version__"]
METHODS = {
    method.__qualname__: method
    for kind in [*filter(inspect.isclass, TOP), Comparison]
    for name in dir(kind)
    if not name.startswith(("_", "set_"))
    and inspect.isroutine(method := getattr(kind, name))
    and method.__module__.startswith("hbfast")
}
PUBLIC = {each.__name__: each for each in TOP} | METHODS


@pytest.mark.parametrize("name", PUBLIC)
def test_each_parameter_is_described_with_its_default(name):
    text = inspect.getdoc(PUBLIC[name])
    section = re.search(r"^Parameters\n-+\n(.*?)(\n\n\w+\n-|\Z)", text, re.DOTALL | re.MULTILINE)
    described = dict(re.findall(r"^\**(\w+)(?: : (.*))?\n    \S", section[1], re.MULTILINE)) if section else {}
    parameters = {key: value for key, value in inspect.signature(PUBLIC[name]).parameters.items() if key != "self"}
    assert described.keys() == parameters.keys()
    for key, parameter in parameters.items():
        if parameter.default is not parameter.empty:
            shown = getattr(parameter.default, "__name__", repr(parameter.default)).replace("'", '"')
            assert described[key].endswith(f"default={shown}"), key


@pytest.mark.parametrize("name", [*PUBLIC, "HyperBFPlan", "RBFPlan"])
def test_each_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    names = {
        "np": np,
        "hbfast": hbfast,
        "X": X,
        "y": np.sin(3 * X[:, 0]),
        "labels": np.where(X[:, 0] > 0, "up", "down"),
    }
    text = inspect.getdoc((PUBLIC | {"HyperBFPlan": HyperBFPlan, "RBFPlan": RBFPlan})[name])
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, names, name, None, 0))
    pyplot.close("all")
    assert (failed, attempted > 0) == (0, True)
