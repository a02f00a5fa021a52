"""What each rank runs for `benches.large`: one thread, and an equal share of a million rows."""

import json
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

from benches.functions import robot_arm
from benches.peak import fma_loop
from benches.problems import Case
from benches.tables import rmse
from hbfast import HyperBFRegressor
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels import isa
from hbfast.kernels.layout import ColumnMap
from hbfast.network.parameters import Parameters
from hbfast.runtime.ranks import Ranks
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.mean_loss import MeanLoss
from hbfast.training.resources import Resources

N_ROWS, BATCH_ROWS, N_PASSES = 10**6, 4000, 20
comm = MPI.COMM_WORLD


def timed(job: Callable[[], object], repeat: int = 5) -> float:
    def once() -> float:
        comm.Barrier()
        start = time.perf_counter()
        job()
        return max(comm.allgather(time.perf_counter() - start))

    return min(once() for _ in range(repeat))


rng = np.random.default_rng(0)
X = rng.random((N_ROWS + 100_000, 8), np.float32)
y = robot_arm(X) + rng.normal(0, 0.1, len(X)).astype(np.float32)
X_part, y_part = (np.array_split(array[:N_ROWS], comm.size)[comm.rank] for array in (X, y))

net = Case("full", 8, 64).network()
rows = Dataset(X_part, y_part[:, None], ranks=Ranks(comm))
data = ScaledDataset(rows, Scaling(ColumnMap.identity(8), ColumnMap.identity(1)))
start = Parameters(net.centers, net.factors, net.weights, net.bias, None)
mean_loss = MeanLoss(data, unsearched_plan(HyperBFOptions(metric="full"), N_ROWS, 8), start, Resources(), "float64")
model = HyperBFRegressor(64, metric="full", max_iter=N_PASSES, batch_size=BATCH_ROWS, n_threads=1, random_state=0)
results = {
    "peak": timed(fma_loop(isa.ACTIVE)[0], 20),
    "fit": timed(lambda: model.fit(X_part, y_part, comm=comm)),
    "error": rmse(model.predict(X[N_ROWS:]), y[N_ROWS:]),
    "gradient": np.concatenate([part.ravel() for part in mean_loss.value_and_gradient(start)[1][:4]]).tolist(),
}
if comm.rank == 0:
    print(json.dumps(results))
