from fractions import Fraction

import numpy as np
import pytest

from hbfast.data.moments import Moments


@pytest.mark.parametrize(("offset", "size"), [(0, 1), (1e9, 1), (0, 1e300), (0, 1e-300), (-1e307, 1e306), (0.1, 0)])
def test_moments_match_exact_fractions(offset, size):
    rng = np.random.default_rng(0)
    values, weights = offset + size * rng.normal(size=90), rng.integers(4, size=90)
    values[weights == 0] = 1e308
    spans = slice(0), slice(1), slice(1, 40), slice(40, 90)
    found = Moments.join(Moments.of(values[span, None], weights[span]) for span in spans)
    exact = list(map(Fraction, np.repeat(values, weights)))
    mean = sum(exact) / len(exact)
    variance = sum((each - mean) ** 2 for each in exact) / len(exact) / Fraction(size or 1) ** 2
    assert found.weight == len(exact)
    np.testing.assert_allclose(found.mean, float(mean), rtol=1e-14 * bool(size))
    np.testing.assert_allclose(found.deviation, size * float(variance) ** 0.5, rtol=1e-7 if offset else 1e-14)
