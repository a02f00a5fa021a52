"""The tuned numbers that several modules or the native code read. All others stand beside their code.

Losses are on targets scaled to unit variance. Sizes that the kernels are built around are in `kernels/contract.pxd`.
"""

CORE_SECOND = 7e10  # multiply-adds, about what one core does in a second

# Reading rows
SUMMARY_ROWS = 8192  # for quantiles to about a percent
MIN_SUMMARY_ROWS = 256  # where rows are wide
SAMPLE_VALUES = 1 << 21  # 16 MB in a sample
MIN_SEARCH_ROWS = 2048  # where rows are wide
MIN_GRAM_ROWS = 512  # in one term of a Gram matrix, or adding it up costs more than forming it
GRADIENT_ROWS = 512  # enough for the mean size of the gradients

# Scaling and weights
OUTLIER = 5.0  # in spreads; further values would rule a correlation
WILD_FEATURE = 1e3  # in spreads: such a row is not judged by, and a spline must be seen to cope with it
MAX_SPLINE_RANGE = 1e8  # in spreads: such a row leaves no digits to a spline or a linear term, and gets no placed unit
HEAVIEST_ROWS = 10  # whose weights are capped in that mean
RANK_TOLERANCE = 1e-10  # a direction with less of the largest variance holds only rounding
ERROR_FLOOR = 1e-20  # smaller squared errors are rounding, and all as good

# Tables
FEW_LEVELS = 12  # so few different numbers may be codes
COMMON_LEVEL_ROWS = 10  # for a level to get an indicator
EVIDENCE = 8  # in deviance, about three standard errors, for a column to be taken to matter
EFFECT_FOLDS = 5  # on which a level's effect is cross-fitted

# Losses and penalties
HUBER_DELTA = 0.2  # in spreads of the target: above most noise, below any wild value
REWEIGHTINGS = 20  # rounds of a robust fit
NOISY_LOSS = 0.02  # above this, data is taken to hold noise
NOISE_FREE_LOSS = 1e-3  # below this, an exact finish is tried
NO_NOISE = (1e-3, 0.05)  # squared errors at a model's own rows and at others, past which they may be people's records
ALPHA = 0.05  # beside the summed loss; light, for the search or the noise to raise
PENALTY_STEP = 8  # coarse, so that a few trials reach a constant
SPARSITY_FLOOR = 1e-3  # rounds off the lasso's corner at zero
JACOBIAN_SHARE = 4.0  # of the targets' loss, for all given derivatives together

# Networks
RANK = 4  # one register tile
MIN_SKIPPING_UNITS = 256  # fewer are quicker to visit than to test
HIDDEN_LIMIT = 8.0  # hidden units grow without end, so further inputs are squeezed or they would rule a fit
MAX_TREND_DIMS = 4  # in which units start beside a linear trend; among more it hides curved features
K_MEANS_ROWS_PER_UNIT, DRAWN_ROWS_PER_UNIT = 16, 4  # enough for steady means, and to find distinct rows
MIN_FIELD_OUTPUTS = 16  # fewer outputs cost little, and are not reduced to principal components

# Solvers
ROUND_ITERATIONS = {"lbfgs": 100, "lm": 4, "gd": 20}  # L-BFGS loses its memory between rounds, so they are long
PATIENCE = 10  # rounds without a gain on held-out rows, a fifth of a run
RATE_BY_LOSS = 0.24  # the power by which Adam's rate falls with a small loss
MOMENTUM, MEMORY = 0.95, 0.97  # a short memory, as gradients shrink by orders of magnitude and units' axes turn
WARM_UP, OPEN_WARM_UP_STEPS = 0.05, 50  # a share of the run, or steps of a stream, until the moments can be trusted
SMALL_SKIPPING_BATCHES = (24, 4096)  # where far units are skipped: so many batches to a pass, of up to so many rows
BATCH_TILES = (2, 128)  # from where a step's own cost is repaid, to one for each piece
LAYER_BATCH_ROWS = 256  # at which a step's own cost is repaid
TURNING_LOSS = 0.04  # a unit's axes turn once the loss is under this; on noisier rows that only overfits sooner
MAX_SIDE = 256  # a longer side of a layer's matrix has no axes, since their cost grows as its square
USUAL_INPUTS = 24  # with more, the steps of a layer or a linear term shrink so that together they move it no further
PROBE_STEPS = 300  # of a run that finds any plain signal
PROBE_JUDGES = 3  # one in so many of such a run's rows is held out
STREAM_BATCH_ROWS = 64  # one tile
ROWS_TO_SETTLE = 64  # the fewest from which a stream's scaling and centres are fixed
MAX_FINISH_CROWDING = 0.7  # parameters per target value; an exact finish of more could fit noise

# Held-out rows
REPEATS_PER_PLACE = 3  # on average, where rows in one place are trials of their own
MIN_ROWS_TO_JUDGE = 10  # two to each of five folds
STRONG_EVIDENCE = 2  # standard errors by which a gain must stand out
GAP_QUANTILE = 0.75  # of the distances from points between the rows, which measures the gaps
MIN_BLOCKS = 20  # places or pieces of lines, to judge by
CALIBRATION_ROWS = 8192  # more change no interval by a percent

# Plain RBF and kriging
PLAIN_UNITS = (256, 1024)  # fewer save no time to speak of; the cost grows as their square
MIDDLING_WIDTH = 4.0  # at which scalings of the features are compared
RIDGE_POWERS = range(2, -15, -1)  # of ten, times the Gram's size
MAX_STRETCHED_DIMS = 64  # more lengths than this overfit
TRIAL_SOFTMAX_STOP = (40, 3e-4)  # iterations and least gain of whitened L-BFGS, where a rough fit will do
MAX_KEPT_VALUES = 1 << 24  # activations, 128 MB, that it keeps between iterations
GAP_REACH = 2  # gaps that a unit must reach across at half height
SAG_ERROR = 1  # sag in the gaps costs at most the variance
TRIAL_NODES = 700  # the cost grows as their cube
MAX_KRIGING_NODES = 10_000  # 800 MB and some seconds
MAX_HERMITE_VALUES = 3000  # values and derivatives that kriging solves for, at the cost of their cube
FIRST_LIKELIHOOD_NODES = 300  # for a rough answer
LIKELIHOOD_ITERATIONS = 60  # of L-BFGS
FIRST_NUGGETS = (1e-6, 1e-2)  # to start from, since the likelihood can have several peaks
MAX_NUGGET = 1e3  # at which kriging is a constant

# A limit on every row's error
POOL_ROWS = 1 << 16  # a sample to train on
LIMIT_OVER_NOISE = 6  # where noise just stays within the limit
