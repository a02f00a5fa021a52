from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("n_ranks", "scenarios"),
    [
        (2, "classes_and_empty_parts two_threads_each plans_and_warm_starts"),
        (2, "tables shared_search other_scores solvers checkpoints other_rounding long_messages"),
        (3, "surrogates gradient bad_input stopped_by_one_rank"),
    ],
)
def test_real_ranks_train_one_network_or_fail_together(mpiexec, n_ranks, scenarios):
    done = mpiexec(n_ranks, "-m", "mpi4py", Path(__file__).with_name("on_ranks.py"), *scenarios.split())
    assert done.stdout.strip() == f"finished on {n_ranks}", done.stderr
