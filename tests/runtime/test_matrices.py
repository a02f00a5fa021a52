import numpy as np
import pytest
from oracle import assert_close

from hbfast.runtime.matrices import Cholesky, gram, jitters


@pytest.mark.parametrize("size", [1, 30, 900])
def test_a_gram_matrix_is_the_plain_product_with_the_same_bits_on_any_threads(size):
    tables = np.random.default_rng(0).normal(size=(5, size, 20))
    one, many = (gram(tables.__getitem__, range(5), size, n_threads) for n_threads in (1, 3))
    assert_close(one, np.einsum("cik,cjk->ij", tables, tables), 1e-13)
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(("size", "n_right"), [(1, 1), (30, 1), (900, 2), (1200, 300)])
def test_cholesky_is_numpys_with_the_same_bits_on_any_threads(size, n_right):
    rng = np.random.default_rng(0)
    root, right = rng.normal(size=(size, 2 * size)), rng.normal(size=(size, n_right))
    matrix = root @ root.T
    one, many = (Cholesky(matrix.copy(), n_threads) for n_threads in (1, 3))
    assert_close(np.tril(one.lower), np.linalg.cholesky(matrix), 1e-13)
    assert_close(one.solve(right), np.linalg.solve(matrix, right), 1e-12)
    np.testing.assert_array_equal(one.solve(right), many.solve(right))


@pytest.mark.parametrize("last", [-1, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_refused(last):
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(np.diag(np.r_[np.ones(1200), last]), 2)


def test_a_gram_matrix_has_only_the_squares_of_its_targets():
    tables = np.random.default_rng(0).normal(size=(3, 407, 20))
    whole, found = np.einsum("tik,tjk->ij", tables, tables), gram(tables.__getitem__, range(3), 400, 2, n_targets=7)
    np.testing.assert_allclose(found[:400], whole[:400], atol=1e-12)
    np.testing.assert_allclose(found[400:, 400:], [whole.diagonal()[400:]])


def test_jitter_can_outweigh_a_large_matrix_of_mere_rounding():
    """As is left of units that a linear term already spans. Its eigenvalues are far larger than its entries."""
    rounding = np.random.default_rng(0).uniform(-0.5, 0.5, (400, 400))
    assert -np.linalg.eigvalsh(rounding + rounding.T)[0] < jitters()[-1]
