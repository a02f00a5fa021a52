import numpy as np
import pytest
from oracle import assert_close

from hbfast.runtime.parallel import gram


@pytest.mark.parametrize("size", [1, 30, 900])
def test_a_gram_matrix_is_the_plain_product_with_the_same_bits_on_any_threads(size):
    tables = np.random.default_rng(0).normal(size=(5, size, 20))
    one, many = (gram(tables.__getitem__, range(5), size, n_threads) for n_threads in (1, 3))
    assert_close(one, np.einsum("cik,cjk->ij", tables, tables), 1e-13)
    np.testing.assert_array_equal(one, many)
