"""The estimators' docstrings, put together from the parts that they share."""

_BASIS = """\
basis : {"auto", "gaussian", "inverse_multiquadric", "multiquadric", "matern52", "wendland"} or Basis, default="auto"
    A unit's value, as a function of its squared distance. Where nothing is searched, "auto" is the Gaussian."""

_RUNNING = """\
backend : {"auto", "cython", "numba"}, default="auto"
    Whose kernels run. "auto" is Cython, but for a `Basis` of your own and for long HyperBF fits.
n_threads : int, default=None
    None uses the cores that this process may use. Any number gives the same bits.
random_state : int, RandomState or Generator, default=None
    Fixes the result."""

_PLAN = """\
plan : plan, default=None
    Another fit's `plan_`, to follow on these rows with no search. Any other parameter that is not at its
    default overrides it."""

_HYPERBF_PARAMETERS = f"""\
n_units : int or "auto", default="auto"
    "auto" chooses on held-out rows among trained units, layers, kriging and a linear model. It blends what it can
    into one network, and leaves out idle units.
effort : float, default=1.0
    Scales the work of a fit, the search included, and so its time. More gives less error, until noise is the limit.
metric : {{"auto", "global", "spherical", "diag", "full", "tied", "lowrank"}}, default="auto"
    The shape that a unit may take. With both `n_units` and `metric` given, nothing is searched and one fit runs.
rank : int, default=4
    The rows of U in a "lowrank" metric, and of W in a hidden unit.
hidden : tuple of int, None or "auto", default="auto"
    The units in each hidden layer, such as (28, 28). These learn the features that the last layer sees, which pays on
    functions of more than three variables. The last layer is by default one more like them. "auto" leaves them to
    the search, unless another option describes one layer of units. None or () is for no such layers.
n_components : int, None or "auto", default="auto"
    The width of a learned projection of the features, which all units share. It pays on wide data. "auto" is as for
    `hidden`, and None is for no projection.
{_BASIS}
linear : bool or "auto", default="auto"
    Whether to add a linear term.
centers : array-like of shape (n_units, n_features), default=None
    Starting centres, in the units of X. None starts among the rows.
fixed : tuple of "centers" and "metrics", default=()
    What training leaves as it starts.
alpha : float or "auto", default="auto"
    Decay on the weights.
metric_alpha : float or "auto", default="auto"
    Decay on the metrics, which widens the units, and on hidden layers and the projection.
feature_alpha : float or "auto", default="auto"
    A group lasso that lets a unit ignore features.
solver : {{"auto", "adam", "lbfgs", "lm", "gd"}}, default="auto"
    "auto" is Adam, followed by Levenberg-Marquardt for a few given units on small data with next to no noise.
max_iter : int or "auto", default="auto"
    Passes over the rows for Adam; iterations for the others.
learning_rate : float or "auto", default="auto"
    Adam's peak rate, or gradient descent's omega.
batch_size : int or "auto", default="auto"
    The most rows in a step of Adam, over all ranks.
early_stopping : bool, default=False
    Hold out a tenth of the rows unless `X_val` is given, stop when they gain no more, and keep the best parameters.
warm_start : bool, default=False
    Train the fitted network further instead of starting afresh.
{_PLAN}
scale : bool, default=True
    Whether to standardise features, and let the search stretch and rotate them.
dtype : {{"auto", "float32", "float64"}}, default="auto"
    The kernels' arithmetic. "auto" runs Adam in float32 and all else, prediction too, in float64.
{_RUNNING}
checkpoint : str or path-like, default=None
    A file from which the same call, repeated after a kill, goes on to the same result.
checkpoint_interval : float, default=60.0
    Seconds between checkpoints.
max_time : float, default=None
    Seconds. The fit is sized to end by then, and otherwise stops with the best model so far. It then does not repeat.
callback : callable, default=None
    Called as `callback(progress, loss)`, with the share of the fit that is done and the latest held-out loss, or NaN
    if there is none. If it returns True, the fit stops and keeps the best model so far. It is not saved.
verbose : bool, default=False
    Report each candidate, what was chosen, and the progress of training."""

_RBF_PARAMETERS = f"""\
n_units : int or "auto", default="auto"
    "auto" is four times the square root of the number of rows, from 256 to 1,024, and at most one per distinct row.
    On noisy rows each centre stands for several of them, and there is at most one for every two.
centers : {{"kmeans", "random", "all"}} or array-like of shape (n_units, n_features), default="kmeans"
    How to place the units, or where, in the units of X. "all" puts one on each distinct row; a regressor then
    interpolates exactly, or with metric="diag" is kriging.
metric : {{"global", "spherical", "diag"}}, default="global"
    One width; one per unit, following the spacing of the centres; or one per feature, by the marginal likelihood.
width : float, array-like or "auto", default="auto"
    sigma in q = |u - centre|^2 / (2 sigma^2), in scaled features: one, or as many as `metric` has. "auto" chooses
    on held-out rows. It has no effect on a spline.
alpha : float or "auto", default="auto"
    The ridge on the weights, or on a spline's bending. "auto" chooses one for each output, and is 0 for interpolation.
basis : str or Basis, default="auto"
    "gaussian", "inverse_multiquadric", "multiquadric", "matern52", "wendland", or the splines "thin_plate" and
    "cubic". "auto" takes what does best between the rows, and is "gaussian" if `width` is given, or `n_units` and
    another metric.
linear : bool or "auto", default="auto"
    Add a linear term. "auto" does so where it helps, unless there is nothing else to choose; a spline always has one.
{_PLAN}
scale : bool, default=True
    Whether to standardise features, and let basis="auto" stretch them.
dtype : {{"auto", "float32", "float64"}}, default="auto"
    The arithmetic of prediction; "auto" is float64. Fitting is always in float64.
{_RUNNING}
verbose : bool, default=False
    Show a progress bar, and report what was chosen."""

_LOSS = """\
loss : {"squared_error", "huber", "poisson", "quantile"}, default="squared_error"
    Huber's resists wild targets. Poisson's is for counts and rates, and predicts the exponential of the network.
huber_delta : float, default=0.2
    Where Huber's loss turns from square to straight, in spreads of the target.
quantile : float, default=0.5
    Which one `loss="quantile"` predicts.
max_error : float, default=None
    A limit on every row's error, in the units of y. In place of a search, a small network grows until it is met.
    If that takes more than the `effort` allows, or fitting noise, a ConvergenceWarning gives the error reached."""

_CLASS_WEIGHT = """\
class_weight : dict or "balanced", default=None
    A factor on the weights of each class's rows. "balanced" gives all classes the same total."""

_ATTRIBUTES = """\
network_ : Network
    The whole model, but for any encoder.
plan_ : plan
    All that was chosen. Print it, or pass it as `plan`.
n_units_ : int
    In `network_`.
alpha_ : float
    The decay on the weights at the end, whether given or chosen.
feature_importances_ : ndarray of shape (n_features,)
    How much the loss would rise if each column of X were shuffled, were the model right. They sum to 1.
encoder_ : encoder or None
    What `encode` applies. None if the training rows were finite numbers.
n_features_in_ : int
    The columns of X.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if they had any."""

_HYPERBF_ATTRIBUTES = f"""\
{_ATTRIBUTES}
metric_alpha_, feature_alpha_ : float
    The other penalties at the end.
metric_, solver_, backend_ : str
    What was used. Kriging or a linear model alone has the solver "direct", or "lbfgs" for other losses than the square.
loss_curve_ : list of float
    On scaled targets: per iteration, or for Adam the mean over each stretch, of which a run usually has up to 50.
validation_error_ : float or None
    The RMSE or quantile loss in the units of y, or the log loss. It is the network's own on `X_val` or on rows that
    the final fit left out, and otherwise that of its trials on the folds. None if no rows were held out.
validation_curve_ : ndarray of shape (n_points, 2)
    The progress of the fit from 0 to 1, and the held-out loss on scaled targets then, as `callback` gets them.
search_results_ : list of dict
    For each "candidate" tried, its "validation_loss" on scaled targets and its "share" of the network.
n_iter_ : int
    The passes or iterations of the latest call.
n_samples_seen_ : int
    The rows of the latest `fit`, and of each `partial_fit` since."""

_RBF_ATTRIBUTES = f"""\
{_ATTRIBUTES}
width_ : float or ndarray
    sigma, whether given or chosen: one, or one for each unit or feature.
validation_error_ : float or None
    The RMSE in the units of y, or the log loss, on `X_val` or on rows held out while choosing. None without either."""

_ERROR_BARS = """\
error_bars_ : error bars or None
    What `return_std` and `predict_interval` apply. None if nothing was held out, until `calibrate` is called."""

_MAX_ERROR = """\
max_error_ : float or None
    Under `max_error`, the worst error of any row."""

_CLASSES = """\
classes_ : ndarray of shape (n_classes,)
    Every label in y, whatever its rows' weights.
class_count_ : ndarray of shape (n_classes,)
    The summed sample weight of each class."""


def _docstring(summary: str, parameters: list[str], attributes: list[str], example: str) -> str:
    sections = {"Parameters": "\n".join(parameters), "Attributes": "\n".join(attributes), "Examples": example}
    return "\n\n".join([summary, *(f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items())]) + "\n"


def _example(kind: str, target: str) -> str:
    return f"""\
>>> import numpy as np, hbfast
>>> X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
>>> y = {target}
>>> model = hbfast.{kind}(random_state=0).fit(X[:200], y[:200])
>>> model.score(X[200:], y[200:]) > 0.9
True"""


_AMOUNT, _LABEL = "np.sin(3 * X[:, 0]) + X[:, 1]", 'np.where(X[:, 0] > X[:, 1] ** 2, "up", "down")'

HYPERBF_REGRESSOR = _docstring(
    "A HyperBF network for one or several numeric targets.",
    [_HYPERBF_PARAMETERS, _LOSS],
    [_HYPERBF_ATTRIBUTES, _ERROR_BARS, _MAX_ERROR],
    _example("HyperBFRegressor", _AMOUNT),
)
HYPERBF_CLASSIFIER = _docstring(
    "A HyperBF network with one output per class, trained on softmax cross-entropy.",
    [_HYPERBF_PARAMETERS, _CLASS_WEIGHT],
    [_HYPERBF_ATTRIBUTES, _CLASSES],
    _example("HyperBFClassifier", _LABEL),
)
RBF_REGRESSOR = _docstring(
    "A plain RBF network for numeric targets, with weights from a ridge solve.",
    [_RBF_PARAMETERS],
    [_RBF_ATTRIBUTES, _ERROR_BARS],
    _example("RBFRegressor", _AMOUNT),
)
RBF_CLASSIFIER = _docstring(
    "A plain RBF network trained on softmax cross-entropy.",
    [_RBF_PARAMETERS, _CLASS_WEIGHT],
    [_RBF_ATTRIBUTES, _CLASSES],
    _example("RBFClassifier", _LABEL),
)
