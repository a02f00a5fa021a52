"""The rules of docs/architecture.md that a program can check."""

import ast
import re
from graphlib import TopologicalSorter
from importlib import import_module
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
    {"validation"},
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
IMPORT = re.compile(
    r"^\s*(?:from hbfast((?:\.\w+)*) c?import (\([^)]*\)|.*)|c?import hbfast((?:\.\w+)+))", re.MULTILINE
)


def imports(module):
    """The package's own modules that this one imports, anywhere in its text."""
    found = set()
    for parent, names, whole in IMPORT.findall(SOURCES[module]):
        found |= {whole[1:]} if whole else set()
        for name in re.findall(r"(\w+|\*)(?: as \w+)?", names):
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


def test_no_import_hides_where_a_name_is_from():
    """The other checks could follow none of these."""
    assert modules_with(r"(?m)^\s*(from \.|from hbfast\.tuning |.*import .*\btuning as )") == set()
    assert {module.split(".")[0] for module in modules_with(r"(?m)^\s*import hbfast( as \w+)?$")} == {"cli"}


def test_no_imports_form_a_circle():
    order = list(TopologicalSorter({module: imports(module) for module in SOURCES}).static_order())
    assert order.index("estimators.saving") < order.index("estimators.base") < order.index("estimators.loading")


def modules_with(pattern):
    return {module for module, text in SOURCES.items() if re.search(pattern, text)}


def test_solvers_and_selection_know_nothing_of_ranks():
    found = modules_with(r"\.ranks\b|\bRanks\b|\bMPI\b")
    assert "data.dataset" in found
    assert {module for module in found if module.startswith(("training", "selection"))} == {"training.checkpoint"}


def singles_out_a_loss_or_basis(text, constants):
    """Whether it compares with one, be that written out, or through a constant, a class or a class's `name`."""

    def is_one(value):
        if isinstance(value, tuple):
            return any(map(is_one, value))
        return value in [*LOSSES, *BASES, *LOSSES.values()] if isinstance(value, str | type) else False

    def values_in(node):
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            return tuple(map(values_in, node.elts))
        if isinstance(node, ast.Starred):
            return values_in(node.value)
        if isinstance(node, ast.Attribute):
            return getattr(values_in(node.value), node.attr, None)
        return constants.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)

    for node in ast.walk(ast.parse(text)):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        sides += node.args[1:] if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance" else []
        if is_one(tuple(map(values_in, sides))):
            return True
    return False


def test_only_the_documented_modules_single_out_a_loss_or_basis():
    for text in ("a == 'huber'", "a in [0, ALIAS]", "a != Kind.name", "isinstance(a, Kind)"):
        assert singles_out_a_loss_or_basis(text, {"ALIAS": "cubic", "Kind": LOSSES["huber"]})
    found = {
        module
        for module, text in SOURCES.items()
        if PACKAGE.joinpath(*module.split(".")).with_suffix(".py").exists()
        and singles_out_a_loss_or_basis(text, vars(import_module(f"hbfast.{module}")))
    }
    plain = {f"selection.plain.{name}" for name in ("choice", "exact", "kriging", "search")}
    assert found == {*plain, "training.plan", "estimators.hyperbf", "cli.training"}


def test_nothing_private_is_taken_from_scikit_learn():
    assert modules_with(r"from sklearn\S* import")
    assert modules_with(r"from sklearn\S*(\._\w| import (.*, )?_\w)|_validate_params") == set()


def test_a_tuned_number_stands_beside_its_code_unless_several_modules_or_native_code_read_it():
    for name in filter(str.isupper, vars(tuning)):
        readers = {module: text for module, text in SOURCES.items() if re.search(rf"\btuning\.{name}\b", text)}
        assert len(readers) > 1 or any("cdef " in text for text in readers.values()), name
