"""The coordinates in which a plan is followed."""

import numpy as np

from hbfast import tuning
from hbfast.data import scaling
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import Loss
from hbfast.training.plan import HyperBFPlan, Plan

LEAST_DEVIANCE = 1e-4  # of a constant, over the mean, by which its targets are scaled; less is lost in float32
SHARE_WITHIN_LIMIT = 0.999  # of each feature's values; scaling for the very last would lose its detail to one outlier


def target_map(dataset: Dataset, loss: Loss) -> ColumnMap:
    if loss.classifies or dataset.target_map:
        return dataset.target_map or ColumnMap.identity(1)
    if loss.logarithmic:
        return dataset.agreed(_by_deviance(dataset, loss))
    offset, size = (
        scaling.robust_targets(dataset.summary.without_negligible())
        if loss.robust
        else scaling.standardise_targets(dataset)
    )
    return dataset.agreed(ColumnMap.of(offset, scaling.reciprocal(size)))


def standardised(dataset: Dataset, plan: Plan) -> ScaledDataset:
    """With the targets scaled, and the features too unless the plan says not to."""

    def measure() -> Scaling:
        inputs = (
            scaling.standardise(dataset) if plan.scale else scaling.centre_only(dataset.summary.without_negligible())
        )
        return Scaling(dataset.agreed(inputs), target_map(dataset, plan.loss), logarithmic=plan.loss.logarithmic)

    if (key := (plan.scale, plan.loss)) not in dataset.scales:
        dataset.scales[key] = measure()
    return ScaledDataset(dataset, dataset.scales[key])


def transformed(dataset: Dataset, plan: HyperBFPlan) -> ScaledDataset:
    """With the plan's own transform. Unscaled features are zoomed to about unit size."""
    found, sample = standardised(dataset, plan).scaling, dataset.summary.without_negligible()
    if not plan.scale:
        widest = scaling.spreads(found.inputs.apply(sample.X)).max() or 1.0
        found = found.zoomed(float(2.0 ** -np.round(np.log2(widest))))
    elif plan.input_transform is not None:
        found = found._replace(inputs=scaling.transfer(found.inputs, plan.input_transform, plan.input_spreads, sample))
    if plan.hidden:
        found = _within_limit(found, plan, sample)
    return ScaledDataset(dataset, dataset.agreed(found))


def _within_limit(found: Scaling, plan: HyperBFPlan, sample: Batch) -> Scaling:
    """Hidden layers squeeze far inputs, and so must not see whole clusters or tails as far. Only the last few rows
    stay outside, and wild ones such as fill values."""
    sizes = np.abs(found.inputs.apply(sample.X))
    if sizes.max() <= tuning.HIDDEN_LIMIT:
        return found
    sizes[sizes > tuning.WILD_FEATURE] = 0
    shrinkage = 1 / np.maximum(np.quantile(sizes, SHARE_WITHIN_LIMIT, axis=0) / tuning.HIDDEN_LIMIT, 1)
    if not plan.scale:
        return found.zoomed(float(2.0 ** np.floor(np.log2(shrinkage.min()))))
    return found._replace(inputs=ColumnMap.of(found.inputs.offset, found.inputs.transform * shrinkage))


def _by_deviance(dataset: Dataset, loss: Loss) -> ColumnMap:
    """A factor under which a constant has a loss of about 1, as it has with other losses."""
    means, sample = scaling.standardise_targets(dataset)[0], dataset.summary
    means = np.where(means > 0, means, 1)
    ratios = (sample.Y / means).T[:, :, None]
    deviances = np.array([np.average(loss.value(0 * each, each), weights=sample.weights) for each in ratios])
    return ColumnMap.of(0 * means, 1 / (means * deviances.clip(min=LEAST_DEVIANCE)))
