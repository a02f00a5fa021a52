"""Dates later than those of the first training rows."""

import numpy as np
import pandas as pd
import pytest

import hbfast
from hbfast import HyperBFRegressor, RBFRegressor

RNG = np.random.default_rng(0)
NIGHTS = RNG.integers(1, 15, 900)
STAYS = pd.DataFrame(
    {"arrival": pd.Timestamp("2022-01-01") + pd.to_timedelta(np.sort(RNG.integers(700, size=900)), "D")}
)
STAYS.insert(0, "departure", STAYS.arrival + pd.to_timedelta(NIGHTS, "D"))
DAYS = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=600), "x": RNG.random(600)})
TREND = np.arange(600) / 100 + DAYS.x.to_numpy() + 0.05 * RNG.normal(size=600)


@pytest.mark.parametrize("model", [HyperBFRegressor(effort=0.25), RBFRegressor()], ids=str)
def test_the_interval_between_two_dates_counts_on_later_rows(model):
    bill = 80.0 * np.minimum(NIGHTS, 7)
    model.set_params(random_state=0).fit(STAYS[:700], (bill + 10 * RNG.normal(size=900))[:700])
    assert np.abs(model.predict(STAYS[700:]) - bill[700:]).mean() < 15


def test_an_unrelated_date_does_not_come_between_two_that_belong_together():
    middle = STAYS.arrival[:700].median() + pd.Timedelta(days=3)
    X = STAYS.assign(joined=middle + pd.to_timedelta(np.resize([-200, 0, 200], 900), "D"))
    model = RBFRegressor(16, random_state=0).fit(X[:700], NIGHTS[:700])
    np.testing.assert_allclose(model.predict(X[700:]), NIGHTS[700:], atol=0.1)


def test_the_jacobian_by_each_date_includes_the_interval():
    model = HyperBFRegressor(8, metric="diag", random_state=0).fit(STAYS, np.sqrt(NIGHTS))
    rows, step = STAYS[300:400][(NIGHTS[300:400] > 1) & (NIGHTS[300:400] < 14)], pd.Timedelta(days=1e-3)
    for place, name in enumerate(STAYS):
        later, earlier = (model.predict(rows.assign(**{name: rows[name] + sign * step})) for sign in (1, -1))
        np.testing.assert_allclose(model.jacobian(rows)[:, place], (later - earlier) / 2e-3, rtol=1e-4)


def test_a_warm_start_learns_from_later_dates():
    model = HyperBFRegressor(16, metric="diag", warm_start=True, random_state=0).fit(DAYS[:300], TREND[:300])
    assert np.std(model.fit(DAYS, TREND).predict(DAYS[300:]) - TREND[300:]) < 0.1


def test_a_stream_learns_from_later_dates():
    model = HyperBFRegressor(16, linear=True, random_state=0).partial_fit(DAYS[:300], TREND[:300])
    for _ in range(30):
        model.partial_fit(DAYS, TREND)
    assert np.std(model.predict(DAYS[300:]) - TREND[300:]) < 0.2


def test_a_stream_that_starts_on_a_single_day_learns_from_later_ones():
    first = DAYS[:100].assign(day=DAYS.day[0])
    model = HyperBFRegressor(16, random_state=0).partial_fit(first, first.x)
    for _ in range(60):
        model.partial_fit(DAYS, TREND)
    assert np.std(model.predict(DAYS) - TREND) < 0.2


@pytest.mark.parametrize("peak", ["is_month_end", "is_month_start"])
def test_the_turn_of_the_month_is_learned(peak):
    y = 5.0 * getattr(DAYS.day.dt, peak) + DAYS.x + 0.1 * RNG.normal(size=600)
    model = RBFRegressor(random_state=0).fit(DAYS[:450], y[:450])
    assert np.std(model.predict(DAYS[450:]) - y[450:]) < 0.2


def test_the_hours_of_a_few_odd_days_are_no_cycle():
    X = pd.DataFrame({"hour": pd.date_range("2022-01-01", periods=24 * 200, freq="h")})
    weather = np.random.default_rng(0).normal(size=200).repeat(24)
    model = RBFRegressor(4, basis="cubic", alpha=1.0).fit(X, weather + np.sin(X.hour.dt.hour / 4))
    assert {each.period for each in model.plan_.inputs if hasattr(each, "period")} == {1.0}


class TestTrends:
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1200), "x": RNG.random(1200)})
    YEARS, NOISE = np.arange(1200) / 365.25, 0.1 * RNG.normal(size=1200)
    REST = np.sin(2 * np.pi * YEARS) + np.sin(4 * X.x.to_numpy())

    @pytest.mark.parametrize(
        "model",
        [
            HyperBFRegressor(effort=0.25),
            HyperBFRegressor(48, metric="spherical", linear=True),
            HyperBFRegressor(24, metric="full", n_components=4),
            HyperBFRegressor(24, metric="lowrank", loss="poisson"),
            RBFRegressor(),
        ],
        ids=str,
    )
    def test_a_steady_one_goes_on_in_the_network_itself(self, model, tmp_path):
        link = np.exp if getattr(model, "loss", None) == "poisson" else np.array
        truth = (2 * self.YEARS + self.REST) / 2
        model.set_params(random_state=0).fit(self.X[:900], link(truth + self.NOISE)[:900]).save(tmp_path / "model.npz")
        model, later = hbfast.load(tmp_path / "model.npz"), self.X[900:]
        outputs = model.network_.predict(model.encode(later))[:, 0]
        assert np.abs(outputs - truth[900:]).mean() < 0.2  # 0.41 if it stops
        np.testing.assert_array_equal(link(outputs), model.predict(later))

    def test_further_training_takes_it_on_from_the_new_end(self, tmp_path):
        y = 2 * self.YEARS + self.REST + self.NOISE
        HyperBFRegressor(24, metric="diag", random_state=0).fit(self.X[:700], y[:700]).save(tmp_path / "model.npz")
        model = hbfast.load(tmp_path / "model.npz").set_params(warm_start=True).fit(self.X[:950], y[:950])
        assert np.abs(model.predict(self.X[950:]) - y[950:]).mean() < 0.35  # 0.7 if it stops

    @pytest.mark.parametrize("shape", [np.minimum(YEARS, 1), np.abs(YEARS - 1.5), 1.0 * (YEARS > 1.2)])
    def test_one_that_has_stopped_or_turned_does_not(self, shape):
        model = RBFRegressor(4, basis="cubic", alpha=1.0).fit(self.X, 3 * shape + self.REST + self.NOISE)
        assert model.encoder_.trend is None

    def test_a_span_between_two_dates_is_no_part_of_it(self):
        y = 10.0 * NIGHTS + 0.2 * (STAYS.arrival - STAYS.arrival[0]).dt.days
        model = RBFRegressor(16, random_state=0).fit(STAYS[:700], y[:700])
        assert np.abs(model.predict(STAYS[700:]) - y[700:]).mean() < 4  # 16 if it stops
