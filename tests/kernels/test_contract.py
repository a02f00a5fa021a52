import numpy as np
import pytest

from hbfast import Basis, Network
from hbfast.kernels import bases, contract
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
    layout = bump(basis=Basis(np.cos, np.sin))._evaluator.layout
    engine = Engine(layout, layout.pack_parameters(np.array([[0.0, 1, 2]]), np.zeros((1, 1))), ONE, np.zeros(1))
    engine.evaluate(Quantity.OUTPUTS, np.zeros((1, 1)), out := np.zeros((1, 1)), 1)
    assert np.isnan(out).all()
