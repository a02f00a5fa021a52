"""Every tuned number, with its reason. Losses are on targets scaled to unit variance.

Sizes that the kernels are built around are in `kernels/contract.pxd` instead.
"""

# Work is counted in multiply-adds, never timed, so that choices repeat.
CORE_SECOND = 7e10  # about what one core does in a second
ROW_WORK = (50, 150, 600)  # around the kernels, for each row: per dimension, per output and once
STEP_WORK, TURNING_WORK = 40, 12  # for each unit in each step: per parameter, and per pair of them if its axes turn
NEAR_UNITS_PER_AXIS, TILE_SHARE = 20, 0.03  # where far units are skipped: those near a row, and among a tile's rows
SKIPPING_STEP_WORK = 5000  # and for each unit's box and scattered sums, in each step
LM_WORK = (1.6, 700, 0.8, 1e8)  # an iteration: per entry of the product, of the Jacobian and of the solve, and once
NUMBA_WORK = 100 * CORE_SECOND  # its triangular kernels are a few percent faster, and take seconds to compile

# Reading rows
WINDOW_BYTES = 1 << 24  # long enough to hide a disk's latency, short enough to keep memory flat
WINDOW_RUNS = 256  # places in the table that a window draws from, so that a sorted table trains as a shuffled one
SUMMARY_ROWS, MIN_SUMMARY_ROWS = 8192, 256  # quantiles to about a percent; fewer where rows are wide
SAMPLE_VALUES = 1 << 21  # 16 MB in any sample
MIN_GRAM_ROWS = 512  # in one term of a Gram matrix, or adding it up costs more than forming it

# Scaling
MIN_SPREAD, MAX_SPREAD = 0.7, 2.0  # times the spread within clusters: rarity shrinks a deviation, and tails inflate it
OUTLIER = 5.0  # in spreads; further values would rule a correlation
MAX_OUTLYING_SHARE = 0.2  # of rows, that may be dropped for that instead of clipped
NEGLIGIBLE_WEIGHT, HEAVIEST_ROWS = 1e-3, 10  # of the mean, with so many capped; such rows together hold less than that
TARGET_ROUNDING = 1e-14  # of its mean: some dozens of roundings
RANK_TOLERANCE = 1e-10  # a direction with less of the largest variance holds only rounding

# What a column holds
FEW_LEVELS, MAX_LEVELS = 12, 200_000  # so few different numbers may be codes; so many take some tens of megabytes
STRAY_SHARE, STRAY_CELLS = 0.05, 2  # so little text among numbers is a slip, not a sign of categories
STRAY_WORDS = 5  # and so are so few different words, however often they come, among many different numbers
MAX_SPARSE_CLASSES = 30  # with more, and under two rows to each, they are identifiers

# The inputs that a column gives
COMMON_LEVEL_ROWS, COMMON_SHARE = 10, 0.02  # for an indicator; the share holds once the average level has less
MIN_EFFECT_LEVELS, MIN_SHAPED_VALUES = 8, 4  # with fewer, the network learns each one's worth as well
EFFECT_EVIDENCE = 8  # in deviance, about three standard errors
HEAVY_TAIL = 6  # the 99th percentile of the distance from the median, over its median; 3.8 for a normal
MIN_CYCLES = 1.5  # in the rows, to tell a cycle from a trend
MAX_ENCODED_VALUES = 1 << 24  # 128 MB; more are encoded as they are read

# The additive model behind effects
EFFECT_FOLDS, BACKFITTING_SWEEPS = 5, 4  # more change no choice
EFFECT_VALUES = 1 << 22  # in its sample, which takes a second or two
MAX_EFFECTS = 8  # for one column; more classes or outputs are projected to so many
MAX_SHAPED, MAX_BINS = 200, 256  # among more columns, curves cost more than the fit; and their points
SMALL_COUNTS = 0.1  # the quantile of those above zero that is added before their logarithm is taken
CURVE_DEGREE, CURVE_PRICE = 7, 4  # of a numeric column's curve, and in deviance for each term
PRIOR_ROWS = (0.01, 0.1, 0.3, 1, 2, 4, 8, 16, 32, 64, 128, 512, 2048)  # noise over the variance between levels

# Skipping far units
MIN_SKIPPING_UNITS = 256  # fewer are quicker to visit than to test
SKIPPING_UNITS_PER_AXIS = 20  # from here most units are far from any row, and training is planned for that
ORDERING_COST = 250  # of putting one row in spatial order, in vector multiply-adds

# Losses
HUBER_DELTA = 0.2  # in spreads of the target: above most noise, below any wild value
WILD_RESIDUAL = 3.0  # in spreads; under Huber's loss, a held-out row counts for no more
SCORE_POWER = 0.2  # of the score for classes, between log loss at 0 and Brier's at 1; no row costs more than 1 / this
SCORE_PER_NAT = 0.6  # by about which it follows the log loss
MAX_LOG_MEAN = 40.0  # beyond, Poisson's exponential is cut off, well before its gradient's square overflows float32
LEAST_DEVIANCE = 1e-4  # of a constant, over the mean, by which its targets are scaled; less is lost in float32
QUANTILE_ROUNDING = 1e-3  # in spreads: to Gauss-Newton, the corner of the quantile loss is so wide
REWEIGHTINGS = 20  # rounds that find Huber's best constant, from the median
NOISY_LOSS = 0.02  # above this, data is taken to hold noise
NOISY_LABELS = 0.18  # a score for classes, at which about one label in ten cannot be told
SLIGHT_LOSS = 0.002  # below this, a fit is close
NOISE_FREE_LOSS = 1e-3  # below this, an exact finish is tried

# Penalties
ALPHA, METRIC_ALPHA = 0.05, 0.005  # beside the summed loss; light, for the search or the noise to raise
FEATURE_ALPHA = 0.2  # enough to switch off a useless feature
ROBUST_PENALTY_FACTOR = 10  # a wild target pulls for ever, and only the penalty stops a unit from following it
STIFFENING, MAX_STIFFENING = 600, 50  # times loss and crowding, so that it is felt from a few percent of noise
MAX_LEVERAGE_ENTRIES = 1 << 21  # of a Jacobian that is worth a look each round, to see what a low loss means
FIELD_GRACE = 0.3  # of a run; so early, the loss of many narrow units is not noise, and stiffening would widen them
SPARSITY_FLOOR = 1e-3  # rounds off the lasso's corner at zero
PENALTY_ROWS_RATIO = 2  # chosen penalties are kept for up to so many times the rows that they were chosen for

# The network, before any search
MAX_FULL_DIMS = 10  # beyond this a low-rank metric does as well for less
RANK = 4  # one register tile
ROOT_ROWS_PER_BLOCK, MAX_FIRST_BLOCKS = 32, 4  # blocks of 16 units: few enough for quick trials
STREAM_UNITS = 64  # the most that a fit starts with, since a stream's length is unknown

# The start
WIDE_START, NARROW_START = 0.7, 4.0  # q at neighbours over half height: wide trains best, narrow can be skipped
LOW_RANK_START = 0.1  # beside the diagonal, so that units start nearly round
K_MEANS_START_DIMS, K_MEANS_START_UNITS = 3, 256  # here random rows leave holes; elsewhere they do as well as k-means
K_MEANS_ROWS_PER_UNIT, DRAWN_ROWS_PER_UNIT = 16, 4  # enough for steady means, and to find distinct rows
LLOYD_ITERATIONS = 15  # later ones barely change a fit

# Steps, for all solvers
CENTER_STEP, WEIGHT_STEP, AFFINE_STEP = 2.0, 0.7, 0.25  # beside 1 for the factors, each in its natural size
MIN_STEP_SCALE = 0.25  # of the starting factors, so that a unit that has flattened can recover
ITERATIONS = {"lbfgs": 1000, "lm": 200, "gd": 2000}  # where each has about levelled off
ROUND_ITERATIONS = {"lbfgs": 100, "lm": 4, "gd": 20}  # L-BFGS loses its memory between rounds, so they are long
PATIENCE = 10  # rounds without a gain on held-out rows, a fifth of a run
EARLY_STOPPING_SHARE = 0.1  # as in scikit-learn

# Adam
LEARNING_RATE, RATE_UNITS_AND_BATCH = 0.09, (32, 512)  # the peak, in each parameter's natural size, for so many of each
RATE_BY_UNITS, RATE_BY_BATCH, RATE_BY_LOSS = 0.3, 0.2, 0.24  # powers; a higher rate drives units off the data
STEPS_TO_RECOVER, ONWARD_RATE = 1500, (0.1, 0.5)  # a warm start's rate, beside a fresh one's
MOMENTUM, MEMORY = 0.95, 0.97  # a short memory, as gradients shrink by orders of magnitude and units' axes turn
WARM_UP, OPEN_WARM_UP_STEPS = 0.05, 50  # a share of the run, or steps of a stream, until the moments can be trusted
STEPS_PER_ROOT_ROW, STEPS = 70, (500, 12000)  # as the budget grows
MIN_PASSES = 2  # so that no row goes unseen, however many there are
STEPS_PER_BATCH_ROW = 160  # over a unit's parameters: a run with more steps than that gains more from larger ones
MIN_STEPS_PER_PASS = 16  # fewer leave too little noise to escape poor valleys
MIN_REBATCHED_STEPS = 2000  # a shorter run needs all its steps
CRITICAL_BATCH = 3  # times the best batch: from about here, a larger one saves few steps
SKIPPING_STEPS = 1200  # of batches many times the usual size
STEPS_PER_PASS = 240  # batches grow with the data, so that from a million rows a step has 64 pieces to share
SMALL_BATCHES, SMALL_SKIPPING_BATCHES = (16, 256), (24, 4096)  # on less data: so many to a pass, up to so many rows
BATCH_TILES = (2, 128)  # from where a step's own cost is repaid, to one for each piece
ROUNDS, MIN_ROUNDS = 50, 10  # points on the loss curve
SKIPPING_ROUNDS = 12  # fewer, as each begins by putting the units back in spatial order
MIN_ROUND_STEPS = 30  # or a small fit spends its time in Python
MAX_ROUND_ROWS = 1 << 22  # so that a long fit reports and checkpoints often
PROBE_STEPS, PROBE_UNITS = 300, 64  # a run that finds any plain signal, to set beside one at a high given rate
PROBE_JUDGES = 3  # one in so many of its rows is held out
RUINED_SHARE, RUINED_MARGIN = 0.5, 0.05  # of the probe's gain that is lost, and of a constant's loss, to call it ruin

# Layers below the last
LAYER_RATE, LAYER_BATCH_ROWS = 0.07, 256  # the peak, for the batch at which a step's own cost is repaid
HIDDEN_LIMIT = 8.0  # hidden units grow without end, so further inputs are squeezed or they would rule a fit
SHARE_WITHIN_LIMIT = 0.999  # of each feature's values; scaling for the very last would lose its detail to one outlier
ROOT_ROWS_PER_BATCH_ROW = 5  # a run that sees more rows in all takes larger batches

# Each unit's own axes
ROTATIONS_PER_PARAMETER = 0.25  # in a step; more cost what they gain
BATCH_ROWS_PER_AXIS, MAX_UNTRIED_AXES = 4.5, 70  # with fewer rows, or more axes, it pays only without noise
TURNING_LOSS = 0.04  # they turn once the loss is under this; on noisier rows that only overfits sooner
MAX_AXES = 128  # their memory and cost grow as the square

# Idle units
IDLE_BESIDE_RESIDUAL, IDLE_BESIDE_OTHERS = 0.2, 0.2  # a unit that contributes less than both is better off elsewhere
MAX_RELOCATED_SHARE = 0.125  # at once, so that the rest can make up for them
RELOCATION_SPAN, RELOCATION_STEPS = (0.05, 0.7), 90  # shares of the run, and the steps that it takes to settle
RELOCATION_INTERVAL_ROWS = 50_000  # or a small fit spends its time on surveys
RELOCATION_ROWS, RELOCATION_ROWS_PER_UNIT = 2048, 4  # enough for each unit to meet some
NARROWING = 1.5  # what is left of the error is finer than the units that left it
PRUNING_ROWS, PRUNING_ROWS_PER_UNIT = 16384, 16  # more, since a unit that is left out cannot come back
PRUNED_BESIDE_RESIDUAL = 0.016  # a unit that contributes less is left out
PRUNING_CHANGE = 0.02  # as long as the outputs' squared change stays under this share of the squared residual
MAX_ABSORBING_UNITS, ABSORBING_ROWS_PER_UNIT = 2048, 4  # the solve's cost grows as their cube
MIN_ABSORBING_ROWS = 2048  # so that few units are matched all over the data too
ABSORBING_RIDGE = 1e-4  # times the Gram's mean diagonal; what is handed over has no noise, so a slight one does

# Streams
STREAM_RATE = 0.01  # level, so it must be low enough to end on
STREAM_BATCH_ROWS, STREAM_STEPS = 64, 256  # one tile, or more so that a call takes no more steps than this
ROWS_TO_SETTLE = 64  # the fewest from which scaling and centres are fixed
STREAM_MEMORY_ROWS = 256  # over which the recent loss is averaged
MAX_STREAM_RATE = 0.2  # at a level rate of 0.3, units in 30 dimensions are thrown off the data
OUTWEIGHING_SHARE = 0.5  # of all the weight so far; such rows matter more than those before them
MIN_BATCH_WEIGHT = 1e-20  # beside the mean; far from underflow, and as good as none

# The other solvers
LBFGS_MEMORY = 20  # twice SciPy's, for these ill-conditioned problems
FIRST_DAMPING, MAX_DAMPING = 1e-3, 1e10  # from nearly Gauss-Newton to no step at all
LM_TOLERANCE = 1e-10  # a smaller relative gain is rounding
MAX_GD_RATE, GD_SAMPLE_ROWS = 0.1, 1024  # for the first omega, which is halved if it is too high
GD_DIVERGENCE = 2  # times the starting loss: more than a wobble
GD_ROUNDING = 16  # in units of roundoff, by which a sum may seem to rise

# The exact finish
SMALL_FINISH_BUDGET, MAX_FINISH_BUDGET = 0.18 * CORE_SECOND, 8 * CORE_SECOND  # it grows as the rows cubed, as its cost
FINISH_ITERATIONS = (40, 200)  # fewer do not beat more of Adam, and more gain little
MAX_FINISH_CROWDING = 0.7  # parameters per target value; more could fit noise
FINISH_UNITS = (64, 48, 32, 24, 16)  # the largest that is affordable is tried
TRIAL_FINISH_DIVISOR, FINISH_GAIN = 3, 2  # a trial is this much shorter, and must do this much better than growing
SPIKE_NEIGHBOURS, MAX_OVERSHOOT = 7, 0.05  # between a row and these, it may pass the targets' range by this share
MAX_ADAM_OVERSHOOT, MAX_SPIKE_DIMS = 0.15, 4  # Adam has no smoother fit beside it; in more dimensions lines miss spikes
SPIKE_PENALTIES = (1, 8, 64)  # factors under which a fit that spiked is repeated, until it does not

# Rows that are held out together
NEW_POINTS, LINKING_DIMS = 512, 8  # between the rows, to see how far new ones lie from any; and the most for a tree
LINKS = ((0.5, 0.4), (0.2, 0.05))  # a step, in such gaps, and the share of rows beyond chance that must have one
LINKS_PER_ROW = 8  # enough to follow a line whose rows scatter more widely than they are spaced
CLUSTER_RADIUS, MAX_CLUSTER_ROWS = 0.3, 7  # in gaps; a wider or fuller group has a shape of its own to learn
MIN_LINES = 8  # with fewer, to hold one out is to extrapolate
OUTCOMES_PER_PLACE, REPEATS_PER_PLACE = 1.5, 3  # on average, where rows in one place are trials of their own

# Judging on held-out rows
MIN_ROWS_TO_JUDGE = 10  # two to a fold
MIN_SEARCH_GROUPS = 5  # one to a fold
MAX_FOLDS = 5
ENOUGH_HELD_OUT, MAX_HELD_OUT = 700, 8192  # rows: to tell a few percent, and past which more tell nothing
ENOUGH_GROUPS, ENOUGH_LINES = 40, 3  # held out: groups, or rows outside the commonest class; and whole lines
LINES_SAY = (0.5, 0.25)  # the power on the loss between a survey's lines, and between a table's
MAX_SURVEY_DIMS = 3  # in more dimensions, lines are a table's
NEAR_FLOOR = 1e-4  # of the loss between lines; to be better still along them is worth nothing
VALIDATION_ROWS = (20, 16384)  # of the user's own: fewer would choose at random, and more tell nothing
MAX_JUDGED_WEIGHT = 10  # times that of any but the few heaviest rows, or those would be all that counts
SLIGHT_EVIDENCE, STRONG_EVIDENCE = 0.5, 2  # standard errors by which a gain must stand out
VERDICT_ROWS, LEAST_SKILL = 2048, 0.005  # on so many rows, a model must beat a constant by this share

# Blending
BLENDING_POOL, BLENDING_SHARES = 6, 8  # the best trials of free units, and the equal shares that are given out
PART_GAIN, KRIGING_GAIN = 0.001, 0.01  # shares of the loss that repay a part, and one with a unit on every row
FREE_FLATTERY, KRIGING_FLATTERY = 7, (5, 1)  # nats that held-out rows lend to what they chose; once and per length
MAX_WIDENED_DIMS = 20  # beyond, a full metric for the sake of a blend would slow prediction too much
MAX_HERMITE_VALUES = 3000  # values and derivatives that kriging solves for, at the cost of their cube
MAX_BLENDED_NODES, REFINING_FROM = 3000, 400  # rows: for kriging, whose cost is their cube, and to refine its lengths
UNLIKELY, FAR_BETTER = 3, 9  # a basis with so much more deviance is out, unless its held-out loss is so many times less
OUTCLASSING = 50  # on few rows, no search would make up such a ratio of losses
FIRST_LINEAR_RIDGE, LINEAR_RIDGES = -2, range(-12, 4)  # powers of ten, times the rows: from exact to constant
LINEAR_VALUES, LINEAR_ROWS_PER_TERM = 1 << 15, 20  # targets that the linear model is tried on, and the fewest rows
SILENCING_RIDGE = 1e30  # on the one unit that a linear model must have
TREND_LOSS, MAX_TREND_DIMS = 0.5, 4  # of a constant's, to start with a linear term; among more it hides curved features

# Several outputs
LEAST_EMPHASIS = 0.01  # on an output of a field, which is still read off the modes that the others give
MIN_FIELD_OUTPUTS, MODE_ROWS = 16, 400  # fewer outputs cost little; and the rows on which their modes are found
NOISE_EDGE, SMOOTH_MODE = 3, 0.1  # a mode is no noise at so many times the median one, or if it is so predictable
LEAST_MODE = 1e-6  # of the first; no fit is that close
MAX_MODE_SURPRISE = 4  # times what the modes leave of those rows, that they may leave of all

# The search's budget
SMALL_ROWS, SMALL_DIMS, SMALL_BUDGET = 600, 4, 0.5 * CORE_SECOND  # a small fit should feel immediate
BUDGET_WIDTH_POWER, MAX_BUDGET_DIMS = 0.35, 64  # wide problems need more, but not in proportion
SEARCH_ROWS, MIN_SEARCH_ROWS = 1 << 17, 2048  # more than a trial gets through; fewer where rows are wide
TRIAL_SHARE, CLIMBING_SHARE, GROWING_SHARE = 0.015, 0.26, 0.36  # one trial, and the most used by the end of each stage
TRIAL_STEPS, HOPELESS_TRIAL_STEPS = (300, 1800), 38  # shorter trials rank plans wrongly
TRIAL_BATCH_ROWS, TRIAL_BATCH_FROM = 256, 1 << 15  # on more rows batches would grow, and leave a trial too few steps
STEEP_GAIN = 0.12  # a doubling that cuts the loss by this share shows that noise is not yet the limit
MAX_EXTRAPOLATION = 8  # times the units of the last trial, for one large network
UNITS_BY_WORK = 0.45  # the power by which they grow from that trial; it knows better than any fixed ratio
ROWS_PER_PARAMETER, MAX_CROWDING = 650, 0.4  # it trains on so many; past so many parameters per target, averaging wins
ROWS_BY_CLOSENESS = 0.4  # a power of 1 / loss, below a slight one: the last digits come from steps, not from units
MAX_PASSES = 500  # times the root of the effort; more only fit the rows themselves, and overshoot where targets jump
FIELD_ROWS_PER_PARAMETER, MAX_FIELD_CROWDING = 20, 2  # the same where units are so local that each has few neighbours
NOISE_PLACES, NEIGHBOURS_PER_TERM = 1000, 2  # where a field's noise is measured, each from twice the rows it must fit
MIN_FIELD_ROWS = 500  # on fewer, neighbours are too far apart to show the noise
MAX_FIELD_DIMS = 2  # beyond, a trial must show that so many narrow units win
MAX_FIELD_NOISE = 0.6  # of the trial's loss; with more, it was about large enough
FIELD_BOLDNESS = 1.7  # on the size that the noise allows, since the error falls more slowly than assumed
FIELD_WIDENING, FIELD_TRIAL_STEPS = 4, 150  # there, more units cost so little that trials can stride
UNTRIED_GROWTHS, GAIN_PER_GROWTH = 4, 0.02  # doublings past the last trial: one for each such share of its gain
MAX_MEMBER_CROWDING, CROWDING_PER_MEMBER = 1, 0.04  # parameters per target; with few, members differ too little to help
ENOUGH_PASSES, SPARE_BUDGET = 150, 1.25  # untried lengthening stops here, and takes only what is plainly spare
FEWEST_MEMBERS, MAX_MEMBERS = 1.8, 4  # two beat one of twice the size; eight gain under 1% more than four

# The search's moves
MOVE_GAIN, WHITENING_GAIN = 0.005, 0.05  # shares of the loss that are worth a change
BASIS_PRIOR = 0.02  # by which the likelier basis may lose, and still be taken
SHARP_METRIC_ALPHA = 0.2  # times the usual, for units that the lasso keeps to a few features
PENALTY_STEP, MAX_PENALTY_STEPS = 8, 5  # coarse, so that so many trials reach a constant
SWAPPING_DIMS = range(3, 21)  # below, a full metric costs no more than a diagonal; above, too much
MAX_ROTATED_DIMS, MAX_WHITENED_DIMS = 128, 1024  # for the cost of a dense transform, and of finding it
GRADIENT_ROWS, WHITENING_ROWS = 512, 4096  # enough for a mean outer product, and for a covariance
GRADIENT_VALUES = 1 << 18  # in the Jacobians that tell error bars how much each feature matters
STRETCHING_POWER = 0.375  # of the gradients' energy; under 0.5, so that weak directions are not lost
LEAST_STRETCH = 1e-3  # in all; it hides a feature from the units, and leaves it the digits for a linear term
WHITENING_RATIO = 100  # of variances; features less correlated are left alone
SHARPENING = (6, 40)  # stretches for a feature with detail finer than the units
CLIPPED_TAIL, ROUGH_EVIDENCE = 0.01, 4  # of residuals, and standard errors of their correlation along a feature

# Plain RBF
PLAIN_UNITS_PER_ROOT_ROW, PLAIN_UNITS = 4, (256, 1024)  # fewer save no time to speak of; the cost grows as their square
MIN_PLAIN_ROWS = 5  # fewer cannot be judged
PLAIN_SEARCH_ROWS, PLAIN_SEARCH_ROWS_PER_UNIT = 4096, 5  # enough to rank widths; the ridge is then set on all rows
SUMMED_ROWS_PER_UNIT, MIN_ROWS_PER_SUMMED = 12, 2  # with so many summed, each pass over the rest gains tenfold
UNITS_PER_COLUMN = 30  # with fewer, summing every row costs no more than a few passes
SOLVING_TOLERANCE, MAX_SOLVING_PASSES = 5e-4, 50  # of the loss, left to gain; most fits stop after a few
PLAIN_HELD_OUT, TINY_ROWS = 1000, 12  # enough to rank candidates; of so few rows, each is a fold
OCTAVE_STEPS, MAX_OCTAVES = (2, -1, 1, -0.5, 0.5), 8  # of the relative width; the first strides over local dips
MIDDLING_WIDTH = 4.0  # at which stretches are compared
RIDGE_POWERS, RIDGE_STRIDES = range(2, -15, -1), (4, 2, 1)  # of ten, times the Gram's size; coarse ones go first
FEW_PLAIN_UNITS = 64  # up to here, all ridges at once cost less than some in turn
RIDGE_MARGIN, MAX_MARGIN = 4, 0.25  # over the rows judged, about one standard error; on few rows, at most this share
ERROR_FLOOR = 1e-20  # smaller squared errors are rounding, and all as good
GRAM_ROUNDINGS = 4  # on its diagonal, times the root of the units; rounding moved eigenvalues by 1 to 4 of these
CANCELLATION = 2  # roundings in each weighted activation
MAX_EXCURSION, N_PROBES, PROBE_REACH = 0.5, 512, 1.5  # of the targets' range, at points up to so far beside the rows
PROBE_GAPS = 3  # from the nearest row, for a point in their box
OUTER_SHARE = 0.05  # of the rows, from which half of those points lead inwards
WILD_FEATURE = 1e3  # in spreads: such a row is not judged by, and a spline must be seen to cope with it
MAX_SPLINE_RANGE = 1e8  # in spreads: such a row leaves no digits to a spline or a linear term, and gets no placed unit
MAX_LINEAR_TERMS = 2048  # the cost of trying them grows as their square
MIN_LINEAR_RIDGE = 1e-3  # times the noise: a prior that slopes are not far over 30
LINEAR_JITTER = 1e-12  # on each one's own sum of squares, since columns may repeat each other
MIN_STRETCH_RATIO, MAX_STRETCHED_DIMS = 1.2, 64  # features more alike are left so; more lengths than this overfit
SOFTMAX_RIDGE, SOFTMAX_RIDGE_STEPS = 0.03, 3  # times the best on one-hot targets, and powers of ten to walk from there
SILENCING_POWER = 12  # of ten on that ridge, which leaves the linear term alone
SOFTMAX_STOP, TRIAL_SOFTMAX_STOP = (100, 1e-12), (40, 3e-4)  # iterations of whitened L-BFGS, and least gain
MAX_KEPT_VALUES = 1 << 24  # activations, 128 MB, that it keeps between iterations
TYPICAL_CURVATURE = 0.05  # of the cross-entropy, p (1 - p), on rows that matter

# Gaps between rows
GAP_PLACES, GAP_QUANTILE = 256, 0.75  # midpoints of pairs of rows, of which the emptier ones measure a gap
COPY_RADIUS = 0.02  # of a gap; nearer rows are held out together
ROWS_PER_PLACE = (3, 8)  # on average, in fewer places than MIN_BLOCKS and in more: these are no mere copies
MIN_BLOCK_ROWS, MIN_BLOCKS = 4, 20  # evenly scattered rows have fewer within a gap's radius; and blocks to judge by
MAX_LEVEL_ROWS = 1000  # held out by the levels of a table's axes; the cost grows as their cube
GAP_REACH, SAG_ERROR = 2, 1  # a unit at half height reaches the far side; sag costs at most the variance
DISAGREEMENT = 30  # times its held-out error, by which a thin plate may be taken to be wrong in the gaps
MIN_ERROR_SHARE = 1e-3  # of that in the gaps, or of a typical output's; to be better still elsewhere is worth nothing

# A unit on every row
TWIN_RATIO, LINE_TWIN_RATIO = 1e-3, 1e-4  # of the distance to other rows; by chance, about one row in 1e6 and in 1e4
TWIN_HABIT, HABITUAL_TWIN_RATIO = 0.1, 0.05  # where this share of rows are twins, looser ones are too
FEW_TWINS, CROWD_RATIO = 3, 1e-5  # more in one place may be a borehole or a fine patch, and must be far closer
MAX_TWINS, TWIN_DIMS = 32, 6  # in one place; and the dimensions to which a search for them projects
TRIAL_NODES, JUDGED_NODES = 700, 256  # the cost grows as their cube; and so many are held out, singly and in blocks
NODE_MARGIN = 4  # in log error, over the root of their number: a thin plate is left only on good evidence
SPLINE_TOLERANCE = 1e-4  # a spline cannot narrow, and a ridge would cost it more than rounding up to this does
MAX_HALVINGS = 40  # of an interpolant's width, in search of a solvable system

# Kriging
MAX_KRIGING_NODES, SPARSE_KRIGING_UNITS = 10_000, 2048  # 800 MB and some seconds; beyond, so many placed units
FIRST_LIKELIHOOD_NODES, LIKELIHOOD_NODES = 300, 1000  # for a rough answer, and to refine it
LIKELIHOOD_ITERATIONS, REFINING_ITERATIONS = 60, 12  # of L-BFGS, on each
LIKELIHOOD_TOLERANCE = 0.01  # times its noise, the root of the number of nodes
FIRST_LOG_SCALES, FIRST_NUGGETS = (-1.5, 0.0, 1.5, 3.0), (1e-6, 1e-2)  # the likelihood can have several peaks
MANY_PEAKS_NODES, MANY_STARTS = 80, 3  # on so few a Gaussian's often has, and further starts cost little
LOG_SCALES, MAX_NUGGET = (-9.0, 6.0), 1e3  # from ignoring a feature to a spike on each row
LOG_SCALE_SPREAD = 3.0  # of a prior that holds the lengths together, where rows are too few to tell them apart

# Given gradients
JACOBIAN_SHARE = 4.0  # of the targets' loss, for all the derivatives together
BALANCING_DIVISOR = 10  # the fits that weigh them are so much shorter than a usual one
TRUSTED_GAIN = 0.5  # of a derivative's squared error, that training on it removes if it has no noise
LEAST_TRUST = 0.2  # in a derivative on which those gain nothing, times their loss: a longer fit may
LEAST_JACOBIAN_ERROR, MAX_JACOBIAN_WEIGHT = 0.1, 1000  # of the median feature's, and over a spread; more stalls Adam
CHECKED_OUTPUTS, CHECKED_ROWS, CHECKED_NEIGHBOURS = 8, 200, 2  # a slip in sign or units shows on any few
LEAST_CHECKED_PAIRS = 12  # beside two for each column
WRONG_FACTOR, WRONG_EVIDENCE = 1.7, 8  # curvature between neighbours explains less; and in standard errors
WRONG_SHARE = 0.01  # of the changes that the gradients imply; a lesser term is lost among the others' errors
HERMITE_LIKELIHOOD_VALUES = 700  # values and derivatives; the cost grows as their cube
DIFFERENCE_STEP = 1e-7  # in spreads, about the root of the rounding
MAX_HERMITE_NODES = 1500  # times the outputs, each with four units; beyond, there is room for few of their gradients
HERMITE_CAUTION = 100  # on the least ridge, since differences of units lose some digits

# A limit on every row's error
LIMIT_BUDGETS, LEAST_LIMIT_BUDGET = 6, 12 * CORE_SECOND  # times the usual one
POOL_ROWS, MISSED_ROWS = 1 << 16, 4096  # a sample to train on, and the most of the other rows that join it in a round
LIMIT_HELD_OUT_SHARES = 0.1, 0.2  # of the rows: as a rule, and at most
LIMIT_HELD_OUT, FIRST_LIMIT_UNITS = (30, 2000), 4  # enough to see noise, and few enough for a plane
STRESSED_SHARE, STRESSED_RESIDUAL = 0.5, 2  # of the limit and of the RMS miss; a row beyond both counts for more
STRESS_RANGE, STRESS_POWER = (
    (0.7, 100),
    1.2,
)  # a row's count is multiplied by its miss over that, clipped, to this power
STRESS_MEMORY = 0.9  # the power on its count so far
MAX_STRESS = 200  # copies; more drown the rows around it
NEAR_LIMIT, ROUND_GAIN = 2, 0.95  # within so many limits, a round that gains this much is repeated without growth
GROWTH_QUANTILE, LEAST_GROWTH = 0.999, 1.15  # units multiply by the root of that miss over the limit, or by this
GROWTH, EXACT_GROWTH = (2, 2.5), (1.4, 1)  # the most, and the narrowing of new units; the last digits need wide ones
GROWING_RATE = 0.7  # of a fresh run's
STALLED_GROWTH, ROUGH_CORRELATION = 3, 0.3  # times the units for no gain, and between neighbours' residuals, mean noise
NOISY_MISS = (0.3, 6)  # limits, and more over their number, by which the median held-out row shows noise
WILD_MISS = (5, 0.005, 3)  # limits, by which a share of them, and at least so many, show wild rows
LIMIT_OVER_NOISE, MAX_LIMIT_CROWDING = 6, 5  # where noise just stays within it; parameters per value, at most
TIGHT_LIMIT, ROUND_LM_ITERATIONS = 1e-3, 120  # in spreads: under it, Levenberg-Marquardt is worth its cost
SOLVED_ROWS_PER_UNIT, MAX_SOLVED_UNITS = 50, 512  # for the closing solve of such a round, whose cost is their cube
LM_ROWS_PER_PARAMETER, LM_ROUNDS_LEFT = 6, 2  # that it trains on; and the budget must have room for so many

# Error bars: gaps
CALIBRATION_ROWS, SEEN_ROWS = 8192, 4096  # held out, and trained on; more change no interval by a percent
GAP_VALUES, GAP_NODES = 1 << 15, (256, 2048)  # kept to measure distances from: 256 kB, in so many rows
ROWS_PER_COARSE_NODE = 8  # where noise hides the gaps between rows, and only large ones need show
LEAST_GAP_STRETCH = 0.1  # a feature that seems not to matter may yet, further out
REACH_QUANTILE, LEAST_REACH = 0.995, 1e-3  # of held-out rows' distances; and in radii of the data
GROWTH_BEYOND_REACH = 1.0  # in e-folds for each reach: slow to start, but soon as fast as a smooth fit goes wrong
GAP_POWERS, N_FLOORS, LEAST_FLOOR = (1.0, 2.0), 16, 1e-4  # for rough and smooth errors; and the floors that are tried
NOISE_PRIOR, NOISY_FLOOR = 5, 0.9  # nats against a floor of 1; from the second on, gaps make no difference

# Error bars: sizes and quantiles
MAX_BANDS, MAX_NOISE_FEATURES = 8, 32  # more outputs share one band; and of more features, the steepest are looked at
FEATURE_HATS, LEVEL_HATS = 5, 8  # bells along a feature, and along the prediction's rank
LEVEL_QUANTILES = 65  # by which it is ranked
HAT_SHARPNESS, FEATURE_HAT_HEIGHT = 0.7, 0.5  # each falls to half at the next; lower ones feel the ridge more
SQUASHING = 1.5  # the logistic function of so many spreads is about a row's rank
ROWS_PER_BELL, MAX_BELLS = 20, 64  # round ones, for noise in patches; more gain nothing
FLAT_SLOPE = 0.1  # of the mean; flatter is no safer
NOISE_RIDGES, NOISE_ITERATIONS = (1e4, 300, 100, 30, 10, 3, 1), 4  # each goes on from the last
MAX_ERROR_RATIO = 8  # to its expected size, past which an error pulls no harder
MAX_LEVERAGE = 0.9  # of a group on itself; one Newton step says no more
WILD_ERROR, WILD_RATIO = 50, 6  # times the ninth decile, at which errors are clipped, and errors over their sizes
CHOOSING_ROWS = 4  # so many held-out rows are as good as spent on choosing the model
MEMORISING, MEMORISED = (1.25, 0.8), 0.3  # a factor and a power on a gain at training rows; and of the held-out error
PRIOR_FREEDOM, POOLED_PRIOR_ROWS = 6, 30  # Student's t, which few rows' quantiles lean on, and what it counts for
ROWS_PER_LEVEL, MAX_ERROR_LEVELS, LEVEL_PRIOR_ROWS = 200, 10, 100  # ten rows in each tail; and the lean on all levels
PILE_UP, MAX_OVERRUN = 5, 4  # times the count of the next values, to be a bound; deviations past it that refute that

# Importances
IMPORTANCE_ROWS, MIN_IMPORTANCE_ROWS = 16384, 256  # that are shuffled, over all columns, and in each
CHECKED_IMPORTANCES = 48  # the columns with the steepest slopes, each of which costs a prediction
