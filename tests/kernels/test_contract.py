import numpy as np
import pytest

from hbfast import Basis, Network
from hbfast.kernels import bases, contract, isa
from hbfast.kernels.driver import Engine, Quantity, Stepper
from hbfast.kernels.layout import ColumnMap

ONE = ColumnMap.identity(1)


def bump(**options):
    return Network([[0.0]], 1.0, [[2.0]], metric="global", **options)


def test_python_reads_the_contract_as_it_is_written():
    assert (contract.TILE_ROWS, contract.BASIS_CODES["gaussian"], contract.SHAPE_FIELDS[0]) == (64, 0, "n_dims")
    assert contract.SIGNATURES["combine"] == ["Shape*", "vec*", "index*", "index", "vec*", "index", "real*"]
    assert len(contract.SIGNATURES) == contract.SOURCE.read_text().split("cdef struct Rule")[0].count("(*") - 1
    assert list(contract.BASIS_CODES) == [*bases.BASES, "users_own"]


def test_a_module_built_to_another_contract_is_refused(python):
    code = """
import zlib
crc32, zlib.crc32 = zlib.crc32, lambda *arguments: crc32(*arguments) ^ 1
try:
    import hbfast
except ImportError as error:
    print(error)
"""
    assert "was built to another contract.pxd" in python(code)


def test_an_unknown_loss_is_an_error():
    with pytest.raises(ValueError, match="no loss 'poison', only squared_error"):
        Stepper(bump()._evaluator.engine("cython", ()), 1, "poison", 0, ONE, ONE)


@pytest.mark.parametrize("code", [-1, 99])
def test_an_unknown_basis_code_is_an_error(monkeypatch, code):
    monkeypatch.setitem(bases.BASES, "new", bases.Traits(code, 1.0))
    with pytest.raises(ValueError, match=f"No basis has the code {code}"):
        bump(basis="new")


def test_a_basis_that_cython_lacks_is_not_taken_for_another():
    layout = bump(basis=Basis(lambda q: q, lambda q: 1.0))._evaluator.layout
    engine = Engine(layout, layout.pack_parameters(np.array([[0.0, 1, 2]]), np.zeros((1, 1))), ONE, np.zeros(1))
    engine.evaluate(Quantity.OUTPUTS, np.zeros((1, 1)), out := np.zeros((1, 1)), 1)
    assert np.isnan(out).all()


def test_a_build_of_another_width_is_refused(monkeypatch):
    monkeypatch.setitem(isa.VECTOR_BYTES, "baseline", 64)
    with pytest.raises(ImportError, match="vectors of 16 bytes, not 64"):
        isa.variant("hbfast.kernels.cython", "kernels", "baseline", "float32")


def test_a_basis_reads_its_globals_when_a_network_is_built():
    settings = {}
    exec("value, derivative = lambda q: (1 + q) ** -POWER, lambda q: -POWER * (1 + q) ** (-POWER - 1)", settings)
    basis, networks = Basis(settings["value"], settings["derivative"]), []
    for settings["POWER"] in 1.0, 3.0:
        networks.append(Network([[0.0]], 1.0, [[1.0]], metric="global", basis=basis))
    assert [net.predict([[1.0]]).item() for net in networks] == pytest.approx([1 / 2, 1 / 8])
    assert [net.jacobian([[1.0]]).item() for net in networks] == pytest.approx([-1 / 2, -3 / 8])
