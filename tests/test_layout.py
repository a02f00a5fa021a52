"""The rules of docs/architecture.md that a program can check."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import hbfast
from hbfast import tuning
from hbfast.kernels.bases import BASES
from hbfast.losses import LOSSES

PACKAGE = Path(hbfast.__file__).parent
FLOORS = [
    {"tuning", "version", "wording"},
    {"runtime"},
    {"kernels"},
    {"network", "config"},
    {"data", "losses"},
    {"training", "embed"},
    {"selection", "uncertainty"},
    {"estimators"},
    {"inspection"},
    {"cli", "plot"},
]
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path.read_text()
    for path in PACKAGE.rglob("*")
    if path.suffix in (".py", ".pyx", ".pxi") and not path.name.startswith("__main__")
}


def imports(module):
    """The package's own modules that this one imports, anywhere in its text."""
    found = set()
    for parent, names in re.findall(
        r"^\s*from hbfast((?:\.\w+)*) import (\([^)]*\)|.*)", SOURCES[module], re.MULTILINE
    ):
        for name in re.findall(r"(\w+)(?: as \w+)?", names):
            inner = f"{parent}.{name}"[1:]
            found.add(inner if inner in SOURCES else parent[1:] or "__init__")
    return found


def test_a_floor_imports_only_from_below():
    floor_of = {part: number for number, parts in enumerate(FLOORS) for part in parts}
    pairs = {
        (module.split(".")[0], other.split(".")[0])
        for module in SOURCES.keys() - {"__init__"}
        for other in imports(module)
    }
    assert {("network", "kernels"), ("training", "tuning")} <= pairs
    assert {(part, other) for part, other in pairs if part != other and floor_of[other] >= floor_of[part]} == set()


def test_no_imports_form_a_circle():
    order = list(TopologicalSorter({module: imports(module) for module in SOURCES}).static_order())
    assert order.index("estimators.saving") < order.index("estimators.base") < order.index("estimators.loading")


def modules_with(pattern):
    return {module for module, text in SOURCES.items() if re.search(pattern, text)}


def test_solvers_and_selection_know_nothing_of_ranks():
    found = modules_with(r"\.ranks\b|\bRanks\b|\bMPI\b")
    assert "data.dataset" in found
    assert {module for module in found if module.startswith(("training", "selection"))} == {"training.checkpoint"}


def test_nothing_tests_the_name_of_a_loss_or_basis():
    comparing = r"(==|!=| in) *[(\[{{]?\"({})\""
    assert modules_with(comparing.format("adam"))
    assert modules_with(comparing.format("|".join([*LOSSES, *BASES]))) == set()


def test_nothing_private_is_taken_from_scikit_learn():
    assert modules_with(r"from sklearn\S* import")
    assert modules_with(r"from sklearn\S*(\._\w| import (.*, )?_\w)|_validate_params") == set()


def test_every_tuned_number_is_used():
    used = set(re.findall(r"tuning\.([A-Z_]+)", "".join(SOURCES.values())))
    assert {name for name in vars(tuning) if name.isupper()} - used == {"CORE_SECOND"}  # the unit of the budgets
