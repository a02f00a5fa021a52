"""What stands in for a missing number."""

import numpy as np
import pandas as pd
import pytest

import hbfast

RNG = np.random.default_rng(0)
CITY, SEASON = RNG.integers(30, size=2000), RNG.random(2000)
SIZE = np.exp(np.linspace(0, 4, 30)[CITY] + SEASON + 0.05 * RNG.normal(size=2000))
TABLE = pd.DataFrame({"size": SIZE, "city": pd.Categorical(CITY), "season": SEASON, "noise": RNG.random(2000)})


@pytest.mark.filterwarnings("ignore:Unlike in training")
@pytest.mark.parametrize("n_gaps", [0, 1, 300])
def test_it_is_predicted_from_the_rest_of_its_row(n_gaps, tmp_path):
    X = TABLE.assign(size=TABLE["size"].mask(TABLE.index < n_gaps))
    model = hbfast.HyperBFRegressor(16, metric="diag", random_state=0).fit(X[:1500], np.log(SIZE[:1500]))
    model.save(tmp_path / "model.npz")
    model, holed = hbfast.load(tmp_path / "model.npz"), X[1500:].assign(size=np.nan)
    assert np.std(np.log(model.encode(holed)[:, 0] / SIZE[1500:])) < 0.2
    assert np.sqrt(np.mean((model.predict(holed) - np.log(SIZE[1500:])) ** 2)) < 0.25  # 1.2 from the median


def test_it_is_the_median_if_the_row_says_nothing():
    X = TABLE.assign(noise=TABLE.noise.mask(TABLE.index % 10 == 0) ** 3)
    model = hbfast.RBFRegressor(4, basis="cubic", alpha=1.0).fit(X, SEASON)
    stand_ins = model.encode(X[::10])[:, model.network_.feature_names.index("noise")]
    np.testing.assert_allclose(stand_ins, X.noise.median(), rtol=0.1)
