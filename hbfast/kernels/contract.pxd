# What the driver, the kernels and an update rule agree on. docs/model.md derives the formulas.
#
# A `void*` points to numbers of the kernels' float type, aligned to 64 bytes.
#   block     [parameter][lane]: centres, factors, weights, then the shifts that `prepare` derives
#   affine    [1 + n_dims][output]: the bias, then the linear term
#   x         [dimension][TILE_ROWS]; outputs, targets and errors are [output][TILE_ROWS]
#   values    [row][lane]: q, or G(q); decays are -G'(q), laid out alike
#   moments   like a block: sums over rows of g d, of g d d^T and of dH/da, for g = -dH/dq, d = x - mu
# `n_rows` is a multiple of ROW_MULTIPLE. Rows past the data repeat its last row, with zero weight.

from libc.stdint cimport int64_t

ctypedef int64_t index

cdef enum:
    TILE_ROWS = 64
    ROW_MULTIPLE = 8
    # Vectors from one block's values to the next. The odd one spreads them over the cache's sets.
    VALUES_STRIDE = 65
    # The most blocks in one call of `point` or `hessian`.
    POINT_BLOCKS = 8
    # The most dimensions for which `extent` works.
    MAX_SPATIAL_DIMS = 4

cdef enum:
    GAUSSIAN, INVERSE_MULTIQUADRIC, MATERN52, WENDLAND

cdef enum:
    SQUARED_ERROR, HUBER, CROSS_ENTROPY

cdef struct Shape:
    index n_dims
    index n_outputs
    index triangular  # factors are the rows of a lower triangle; otherwise a diagonal and `rank` rows
    index rank
    index n_factors
    index block_size  # in vectors
    index basis
    index has_linear

cdef struct Table:  # a caller's two-dimensional array
    const char* data
    index row_stride
    index column_stride
    bint is_double

cdef struct Map:  # (x - offset) @ transform - origin, in float64, then clamped to +-limit
    index n_columns
    index n_dims
    bint is_matrix
    double limit
    const double* offset
    const double* transform
    const double* origin

cdef struct Kernels:
    # Both back ends.
    void (*distances)(const Shape*, const void* block, const void* x, index n_rows, void* values) noexcept nogil
    # Turns q into G(q) in place. `decays` may be NULL.
    void (*activate)(const Shape*, void* values, void* decays, index n_vectors) noexcept nogil
    # Adds the listed blocks' weighted values to `outputs`.
    void (*combine)(const Shape*, const void* blocks, const index* listed, index n_listed,
                    const void* values, index n_rows, void* outputs) noexcept nogil
    # Adds to `moments`. `work` holds 5 * TILE_ROWS vectors.
    void (*backward)(const Shape*, const void* block, const void* x, const void* values, const void* decays,
                     const void* errors, index n_rows, void* moments, void* work) noexcept nogil
    # One row `u`. Adds to `y` and, unless NULL, to `jacobian` [output][dimension].
    # `work` holds n_blocks * n_dims vectors.
    void (*point)(const Shape*, const void* blocks, index n_blocks, const void* u, double* y,
                  double* jacobian, void* work) noexcept nogil
    # Adds to the lower triangles of `hessian`. `matrices` is [block][lower triangle of R][lane].
    void (*hessian)(const Shape*, const void* blocks, const void* matrices, index n_blocks, const void* u,
                    double* hessian, void* work) noexcept nogil

    # Cheap beside those, so the Cython ones serve both back ends.
    # Lane by lane, the lowest q of blocks 0 to `block`, and which block had it.
    void (*keep_lowest)(const void* values, index block, index n_rows, void* lowest, void* winners) noexcept nogil
    # Returns whether all input was finite. `work` holds n_columns * TILE_ROWS doubles.
    bint (*load)(const Map*, const Table*, const index* rows, void* tile, double* work) noexcept nogil
    void (*affine)(const Shape*, const void* affine, const void* x, void* outputs) noexcept nogil
    void (*affine_backward)(const Shape*, const void* x, const void* errors, void* gradient) noexcept nogil
    # Returns the tile's loss and turns `outputs` into errors, dH/d(output).
    double (*loss)(const Shape*, index kind, double huber_delta, const void* targets, const void* weights,
                   void* outputs) noexcept nogil
    void (*prepare)(const Shape*, void* block) noexcept nogil
    void (*add)(void* total, const void* part, double scale, index n_vectors) noexcept nogil
    void (*gradient)(const Shape*, const void* block, const void* moments, void* gradient) noexcept nogil
    # A box, as [low, high] per dimension, outside which all of a block's units have q > reach.
    void (*extent)(const Shape*, const void* block, double reach, double* box) noexcept nogil

cdef struct Rule:  # what a solver does with each step's gradient
    void* state
    # Sees the whole gradient, on the calling thread. May be NULL.
    void (*reduce)(void* state, const Shape*, void* gradient) noexcept nogil
    # Moves one block; the affine part counts as the block after the last.
    void (*update)(void* state, const Shape*, index step, index block, void* parameters,
                   void* gradient) noexcept nogil


cdef inline index ceil_div(index count, index size) noexcept nogil:
    return (count + size - 1) // size
