"""Choosing the plan for a HyperBF network."""

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.selection.budget import with_finish_if_exact
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.search import Search
from hbfast.training.coordinates import transformed
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources


def select(dataset: Dataset, options: HyperBFOptions, resources: Resources) -> HyperBFPlan:
    """A given plan is followed, and with `n_units` and `metric` given nothing is searched either."""
    plan = unsearched_plan(options, dataset.n_rows, dataset.n_features)
    if options.plan is not None:
        return plan
    if (options.n_units and options.metric) or dataset.n_rows < tuning.MIN_ROWS_TO_JUDGE:
        return with_finish_if_exact(plan, options, dataset.n_rows, dataset.n_outputs)
    size = min(tuning.SEARCH_ROWS, max(tuning.MIN_SEARCH_ROWS, tuning.SAMPLE_VALUES // dataset.n_features))
    sample = transformed(dataset, plan).of(dataset.sample(size, resources.random("search")))
    summary = dataset.summary
    return dataset.decide(lambda: Search(sample, options, plan, resources).choose(summary))
