"""The search, by successive halving.

A short, fixed list of candidates is trained briefly and scored on held-out rows. The better half goes on. Each survivor
repeats a change, such as growing, for as long as that lowers its loss, and then tries its next change.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hbfast.selection.changes import larger
from hbfast.selection.trials import Candidate, Trial, Trials

FINAL_FOLDS = 1.5  # the budget is shared as if the final fit were so many more folds
FEWEST_SURVIVORS = 2
OUTCLASSED = (1.1, 30)  # the ratio of losses that no change makes up, for a closed-form model and for a trained one
LEAST_GAIN, EVIDENCE = 0.005, 0.5  # a change is kept if it removes this share of the loss, and so many standard errors


def search_share(n_folds: int) -> float:
    return n_folds / (n_folds + FINAL_FOLDS)


def search(candidates: list[Candidate], trials: Trials) -> list[Trial]:
    """Every trial that succeeded."""
    share = search_share(len(trials.folds))
    trials.monitor.begin("choosing", share * trials.budget.total, until=share)

    def affordable(wanted: Iterable[Candidate]) -> Iterator[Candidate]:
        left = share * trials.budget.total - trials.budget.spent
        for candidate in wanted:
            if (work := trials.work(candidate)) <= left:
                left -= work
                yield candidate

    def run(wave: list[Candidate]) -> list[Trial | None]:
        found = trials.run(wave)
        trials.monitor.show(sum(map(trials.work, wave)))
        trials.monitor.report(min((trial.loss for trial in trials.tried.values() if trial), default=math.nan))
        return found

    wave = list(affordable(candidates)) or candidates[:1]
    survivors, count = list(filter(None, run(wave))), len(wave)
    while survivors and not trials.monitor.should_stop(trials.dataset):
        count = max(math.ceil(count / 2), FEWEST_SURVIVORS)
        survivors = _better(survivors, count, min(trial.loss for trial in trials.tried.values() if trial))
        changed = trials.dataset.decide(lambda: [trial.candidate.changes[0](trial) for trial in survivors])  # noqa: B023
        wave = list(affordable(filter(None, changed)))
        found = dict(zip(map(id, wave), run(wave), strict=True)) if wave else {}
        survivors = [_next(old, found.get(id(new)), trials) for old, new in zip(survivors, changed, strict=True)]
    return list(filter(None, trials.tried.values()))


def _better(survivors: list[Trial], count: int, least: float) -> list[Trial]:
    """Of those that have a change left. Closed-form models take no trained one's place."""
    hopeful = [
        trial
        for trial in sorted(survivors, key=lambda trial: trial.loss)
        if trial.candidate.changes and trial.loss <= least * OUTCLASSED[trial.candidate.is_trained]
    ]
    return hopeful[: count + sum(not trial.candidate.is_trained for trial in hopeful)]


def _next(old: Trial, new: Trial | None, trials: Trials) -> Trial:
    """The `new` trial if it is surely better, and otherwise the `old` without the change that led there."""
    change, *others = old.candidate.changes
    gain = trials.dataset.agreed(trials.scorer.sure_gain(old.scores, new.scores, EVIDENCE)) if new else -math.inf
    kept, changes = (new, (*others, change)) if new and gain > LEAST_GAIN else (old, tuple(others))
    kept = kept._replace(candidate=replace(kept.candidate, changes=changes))
    if new and change is larger:
        for trial in (new, kept):
            trials.tried[trial.candidate.name] = kept = trial._replace(candidate=replace(trial.candidate, gain=gain))
    return kept
