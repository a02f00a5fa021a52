"""What any loss must satisfy. A new one is tested by being in LOSSES."""

from itertools import product

import numpy as np
import pytest
from oracle import assert_close
from scipy.optimize import minimize

from hbfast.kernels.driver import Engine, Stepper
from hbfast.kernels.layout import ColumnMap, Layout, Shape
from hbfast.losses import LOSSES


@pytest.fixture(params=list(product(LOSSES, [0, 0.3])), ids=str)
def case(request):
    rng, loss, missing = np.random.default_rng(0), LOSSES[request.param[0]](), request.param[1]
    targets = rng.integers(3, size=(40, 1)).astype(float) if loss.classifies else rng.exponential(size=(40, 3))
    outputs, weights = rng.normal(size=(40, 3)), rng.uniform(0.5, 2, 40)
    targets[rng.random(targets.shape) < missing * (not loss.classifies)] = np.nan
    return loss, outputs, targets, weights


def test_the_gradient_is_that_of_the_value(case):
    loss, outputs, targets, _ = case
    differences = [loss.value(outputs + h, targets) - loss.value(outputs - h, targets) for h in 1e-6 * np.eye(3)]
    assert_close(loss.gradient(outputs, targets), np.transpose(differences) / 2e-6, 1e-7)


def test_the_curvature_is_the_second_derivative_or_for_a_robust_loss_more(case):
    loss, outputs, targets, _ = case
    change, curvature = np.random.default_rng(1).normal(size=(40, 3)), loss.curvature(outputs, targets)
    slopes = (loss.gradient(outputs + h * change, targets) for h in (1e-6, -1e-6))
    actual = (np.subtract(*slopes) * change).sum(axis=1) / 2e-6
    modelled = (curvature * loss.contrasts(change, curvature) ** 2).sum(axis=1)
    assert (modelled > actual - 1e-7).all()
    assert loss.robust or np.allclose(modelled, actual)


def test_the_baseline_is_the_best_constant(case):
    loss, _, targets, weights = case

    def cost(level):
        return weights @ loss.value(np.tile(level, (40, 1)), targets)

    assert cost(loss.baseline(targets, weights, 3)) <= (1 + 1e-4) * minimize(cost, np.ones(3)).fun


def test_contrasts_drop_only_what_the_link_ignores(case):
    loss, outputs, targets, _ = case
    assert_close(loss.link(loss.contrasts(outputs)), loss.link(outputs), 1e-12)
    nearer = outputs - 0.1 * loss.gradient(outputs, targets)
    assert loss.validation_score(nearer, targets).sum() < loss.validation_score(outputs, targets).sum()


def test_the_kernel_agrees_with_the_class(case):
    loss, outputs, targets, weights = case
    # A linear network that passes its inputs on.
    layout = Layout(Shape(3, 3, False, 0, "gaussian", "float64"), 1, True)
    packed = layout.pack_parameters(np.zeros((1, 9)), np.vstack([np.zeros(3), np.eye(3)]))
    engine, total = Engine(layout, packed, ColumnMap.identity(3), np.zeros(3)), np.zeros(layout.size)
    stepper = Stepper(engine, 1, loss.name, loss.parameter, ColumnMap.identity(targets.shape[1]), ColumnMap.identity(1))
    assert stepper.add_gradient(outputs, targets, weights, None, None, total) == pytest.approx(
        weights @ loss.value(outputs, targets)
    )
    assert_close(layout.unpack(total)[1][1:], (weights * outputs.T) @ loss.gradient(outputs, targets), 1e-12)


@pytest.mark.parametrize("shares", [[0.5, 0.3, 0.2], [0.98, 0.019, 0.001]])
def test_the_score_for_classes_is_bounded_and_least_at_the_true_probabilities(shares):
    score, labels = LOSSES["cross_entropy"]().validation_score, np.arange(3.0)[:, None]
    best = minimize(lambda logits: shares @ score(np.tile(logits, (3, 1)), labels), np.zeros(3), tol=1e-12).x
    np.testing.assert_allclose(np.exp(best) / np.exp(best).sum(), shares, rtol=1e-2)
    assert score(np.tile([1e4, 0, 0], (3, 1)), labels).tolist() == pytest.approx([0, 5, 5])
