"""The models that hbfast is compared with. Each is a function from training rows to a fitted predictor."""

from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import hbfast
from benches.datasets import Dataset
from hbfast.inspection.comparison import CLASSIC
from hbfast.runtime.threads import resolve_threads

Fit = Callable[[Dataset, int], Any]  # None where the model does not apply
MAX_SVM_ROWS, MAX_ERBF_ROWS = 20_000, 100_000


class PerOutput:
    def __init__(self, fit: Callable[[np.ndarray], Any], Y: np.ndarray) -> None:
        self.models = [fit(column) for column in Y.reshape(len(Y), -1).T]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.stack([model.predict(X) for model in self.models], axis=1)


def standardised(model: Any, data: Dataset) -> Any:
    pipeline = make_pipeline(StandardScaler(), model)
    wrapped = pipeline if data.classifies else TransformedTargetRegressor(pipeline, transformer=StandardScaler())
    return wrapped.fit(data.X_train, data.y_train)


def boosted_trees(data: Dataset, seed: int) -> Any:
    kind = lightgbm.LGBMClassifier if data.classifies else lightgbm.LGBMRegressor
    options = {"random_state": seed, "verbose": -1, "n_jobs": resolve_threads(None)}

    def fit_output(y: np.ndarray) -> Any:
        X_fit, X_stop, y_fit, y_stop = train_test_split(data.X_train, y, test_size=0.1, random_state=seed)
        stopping = [lightgbm.early_stopping(50, verbose=False)]
        model = kind(n_estimators=2000, learning_rate=0.05, **options)
        return model.fit(X_fit, y_fit, eval_set=[(X_stop, y_stop)], callbacks=stopping)

    return PerOutput(fit_output, data.y_train)


def mlp(data: Dataset, seed: int) -> Any:
    kind = MLPClassifier if data.classifies else MLPRegressor
    return standardised(kind(hidden_layer_sizes=(128, 128), early_stopping=True, random_state=seed), data)


def svm(data: Dataset, seed: int) -> Any:
    if len(data.X_train) > MAX_SVM_ROWS:
        return None
    grid = {"C": [1, 10], "gamma": [factor / data.X_train.shape[1] for factor in (0.3, 1, 3)]}
    split = ShuffleSplit(1, test_size=0.2, random_state=seed)
    model = GridSearchCV(SVC() if data.classifies else SVR(), grid, cv=split, n_jobs=resolve_threads(None))
    return standardised(model if data.y_train.ndim == 1 else MultiOutputRegressor(model), data)


def erbf(data: Dataset, seed: int) -> Any:
    from erbf import ERBFRegressor

    if data.classifies or len(data.X_train) > MAX_ERBF_ROWS:
        return None
    return PerOutput(lambda y: ERBFRegressor(n_rbf=64, random_state=seed).fit(data.X_train, y), data.y_train)


def kriging(data: Dataset, seed: int) -> Any:
    return None if data.classifies else ours("RBF", centers="all", metric="diag")(data, seed)


def ours(family: str, **options: Any) -> Fit:
    def fit(data: Dataset, seed: int) -> Any:
        kind = getattr(hbfast, family + ("Classifier" if data.classifies else "Regressor"))
        return kind(random_state=seed, **options).fit(data.X_train, data.y_train)

    return fit


RIVALS = {
    "LightGBM": boosted_trees,
    "MLP": mlp,
    "SVM": svm,
    "kriging": kriging,
    "plain RBF": ours("RBF", n_units=1024, **CLASSIC),
    "erbf": erbf,
}
