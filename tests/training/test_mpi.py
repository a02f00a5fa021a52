from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("n_ranks", "scenarios"),
    [
        (2, "gradient solvers checkpoints"),
        (2, "classes_and_empty_parts bad_input"),
        (2, "two_threads_each plans_and_warm_starts"),
        (2, "shared_search tables"),
        (3, "surrogates"),
        (3, "gradient bad_input"),
    ],
)
def test_real_ranks_train_one_network_or_fail_together(mpiexec, n_ranks, scenarios):
    done = mpiexec(n_ranks, "-m", "mpi4py", Path(__file__).with_name("on_ranks.py"), *scenarios.split())
    assert done.stdout.strip() == f"finished on {n_ranks}", done.stderr
