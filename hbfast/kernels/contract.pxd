# What the driver, the kernels and an update rule agree on. docs/model.md derives the formulas.
# This is the only statement of it: Cython checks its side against this file, and `contract.py` reads it for Python.
#
# A `real` is a number of the kernels' float type and a `vec` is one register of them, aligned to its size.
#   block     [parameter][lane]: centres, factors, weights, then the shifts that `prepare` derives
#   affine    [1 + n_dims][output]: the bias, then the linear term
#   x         [dimension][TILE_ROWS]; outputs, targets and errors are [output][TILE_ROWS]
#   values    [row][lane]: q, or G(q); decays are -G'(q), laid out alike
#   moments   like a block: sums over rows of g d, of g d d^T and of dH/da, for g = -dH/dq, d = x - mu
#   With given Jacobians, a tile's outputs and errors are [1 + n_dims][output][TILE_ROWS]: then those by each of x.
#   rows      [row][stride]: all that the layers below the last keep of each row, at the places that a Layer names
#   matrix    of such a layer, [group][1 + n_inputs][width]: the shifts, then W^T. Unit j's z_k is column k n_units + j
# `n_rows` is a multiple of ROW_MULTIPLE, but for layers. Rows past the data repeat its last row, with zero weight.

from libc.stdint cimport int64_t

ctypedef int64_t index

cdef extern from "hbfast/kernels/numbers.h" nogil:
    ctypedef double real
    # Called a float so that Cython passes + - * / through to C, where they act on all lanes.
    ctypedef float vec
    # A checksum of this file, as it was when the module was built.
    const index CONTRACT_CHECKSUM

cdef enum:
    TILE_ROWS = 64
    ROW_MULTIPLE = 8
    # Vectors from one block's values to the next. The odd one spreads them over the cache's sets.
    VALUES_STRIDE = 65
    # The most blocks in one call of `point` or `hessian`.
    POINT_BLOCKS = 8
    # For each row and block, `jacobians` keeps a pull for each dimension, and G, its decay and its curvature.
    KEPT_BESIDE_PULLS = 3
    # The most dimensions for which `extent` works.
    MAX_SPATIAL_DIMS = 4

cdef enum BasisCode:
    GAUSSIAN
    INVERSE_MULTIQUADRIC
    MATERN52
    WENDLAND
    THIN_PLATE
    CUBIC
    MULTIQUADRIC
    USERS_OWN  # last; only Numba has its kernels

cdef struct Shape:  # `layout.Shape` has an attribute for each field
    index n_dims
    index n_outputs
    index triangular  # factors are the rows of a lower triangle; otherwise a diagonal and `rank` rows
    index rank
    index basis_code
    # In vectors, within a block.
    index n_factors
    index weights_start
    index shifts_start
    index block_size

cdef struct Layer:  # below the last; `LayerLayout.records` gives the fields
    index n_groups  # each takes its own share of the inputs, and the next three count within one
    index n_inputs
    index n_units
    index n_columns
    index rank  # 0 for a linear layer, whose values are its z
    double limit  # beyond which inputs are squeezed, or 0
    # In reals: n_columns and n_inputs filled up to whole vectors, and where the matrix and its transpose begin.
    index width
    index input_width
    index start
    index transposed_start
    # In reals, within a row.
    index stride
    index inputs_at
    index seen_at  # the inputs once squeezed
    index z_at
    index values_at
    index by_inputs_at
    index by_z_at
    index by_values_at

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

# Returns a tile's summed loss and turns `outputs` into errors, dH/d(output). `parameter` is the loss's own.
ctypedef double (*LossKernel)(index n_outputs, double parameter, const vec* targets, const vec* weights,
                              vec* outputs) noexcept nogil

cdef struct GivenJacobians:
    Table table  # [output][feature] in each row, with NaN for what is unknown
    const double* scales  # for each of those, the factor on the given value and that on the network's
    LossKernel loss
    double parameter

cdef struct Kernels:
    # Both back ends.
    void (*distances)(const Shape* shape, const vec* block, const real* x, index n_rows, vec* values) noexcept nogil
    # Turns q into G(q) in place. `decays` may be NULL.
    void (*activate)(const Shape* shape, vec* values, vec* decays, index n_vectors) noexcept nogil
    # Adds the listed blocks' weighted values to `outputs`.
    void (*combine)(const Shape* shape, const vec* blocks, const index* listed, index n_listed,
                    const vec* values, index n_rows, real* outputs) noexcept nogil
    # Adds to `moments`. `work` holds 5 * TILE_ROWS vectors.
    void (*backward)(const Shape* shape, const vec* block, const real* x, const vec* values, const vec* decays,
                     const real* errors, index n_rows, vec* moments, vec* work) noexcept nogil
    # One row `u`. Adds to `y` and, unless NULL, to `jacobian` [output][dimension].
    # `work` holds n_blocks * n_dims vectors.
    void (*point)(const Shape* shape, const vec* blocks, index n_blocks, const real* u, double* y,
                  double* jacobian, vec* work) noexcept nogil
    # Adds to the lower triangles of `hessian`. `matrices` is [block][lower triangle of R][lane].
    void (*hessian)(const Shape* shape, const vec* blocks, const vec* matrices, index n_blocks, const real* u,
                    double* hessian, vec* work) noexcept nogil
    # Adds the outputs and their Jacobians to `sums`, lane by lane. `work` holds (2 n_dims + rank) ROW_MULTIPLE vectors.
    void (*jacobians)(const Shape* shape, const vec* block, const real* x, index n_rows, vec* kept, vec* sums,
                      vec* work) noexcept nogil
    void (*jacobians_backward)(const Shape* shape, const vec* block, const real* x, const vec* kept,
                               const real* errors, index n_rows, vec* moments, vec* work) noexcept nogil

    # These evaluate no basis, so the Cython ones serve both back ends.
    # Adds dH/dx through the listed blocks to `by_x`, which is laid out as x. `work` holds n_dims * ROW_MULTIPLE vectors.
    void (*input_gradient)(const Shape* shape, const vec* blocks, const index* listed, index n_listed, const real* x,
                           const vec* decays, const real* errors, index n_rows, real* by_x, vec* work) noexcept nogil
    # Writes dH/dx through the linear term.
    void (*affine_input_gradient)(const Shape* shape, index n_slopes, const real* affine, const real* errors,
                                  real* by_x) noexcept nogil
    # Carries `by_u` back through `map`, and writes it times `scale` to these rows of `out`, [row][column].
    void (*unload)(const Map* map, const real* by_u, const index* rows, index n_rows, double scale,
                   double* out) noexcept nogil
    # Lane by lane, the lowest q of blocks 0 to `block`, and which block had it.
    void (*keep_lowest)(const vec* values, index block, index n_rows, vec* lowest, vec* winners) noexcept nogil
    # Adds the weighted sums of the values and of their squares to `sums[0]` and `sums[1]`.
    void (*tally)(const vec* values, const real* weights, index n_rows, vec* sums) noexcept nogil
    # Returns whether all input was finite. `work` holds n_columns * TILE_ROWS doubles.
    bint (*load)(const Map* map, const Table* table, const index* rows, real* tile, double* work) noexcept nogil
    # `n_slopes` is n_dims with a linear term, and 0 without.
    void (*affine)(const Shape* shape, index n_slopes, const real* affine, const real* x, real* outputs) noexcept nogil
    void (*affine_backward)(const Shape* shape, index n_slopes, const real* x, const real* errors,
                            real* gradient) noexcept nogil
    void (*add_lanes)(const vec* sums, index count, real* totals) noexcept nogil
    # Carries Jacobians `by_u` through `map` to meet the given ones. Returns the loss, and writes its errors.
    double (*jacobian_loss)(const Shape* shape, const Map* map, const GivenJacobians* given, const index* rows,
                            const real* weights, const real* by_u, real* errors) noexcept nogil
    void (*prepare)(const Shape* shape, vec* block) noexcept nogil
    void (*add)(vec* total, const vec* part, double scale, index n_vectors) noexcept nogil
    void (*gradient)(const Shape* shape, const vec* block, const vec* moments, vec* gradient) noexcept nogil
    # A box, as [low, high] per dimension, outside which all of a block's units have q > reach.
    void (*extent)(const Shape* shape, const vec* block, double reach, double* box) noexcept nogil
    # As `load` for a diagonal map, but each of `n_rows` rows stays whole.
    bint (*load_rows)(const Map* map, const Table* table, const index* numbers, index n_rows, real* rows,
                      index stride) noexcept nogil
    void (*transpose)(index n_rows, index n_columns, const real* source, index source_stride, real* target,
                      index target_stride) noexcept nogil
    void (*layer_forward)(const Layer* layer, const real* packed, real* rows, index n_rows) noexcept nogil
    # From dH/d(values). Writes or `adds` to `gradient`, which is laid out as `packed`, and with `transposed` writes
    # dH/d(inputs). Either may be NULL.
    void (*layer_backward)(const Layer* layer, const real* transposed, real* rows, index n_rows, real* gradient,
                           bint adds) noexcept nogil
    void (*prepare_layer)(const Layer* layer, const real* packed, real* transposed) noexcept nogil

cdef struct Rule:  # what a solver does with each step's gradient
    void* state
    # Sees the whole gradient, on the calling thread. May be NULL.
    void (*reduce)(void* state, const Shape* shape, index step, vec* gradient) noexcept nogil
    # Moves one part. The parts are the blocks, then the affine part, then the layers.
    void (*update)(void* state, const Shape* shape, index step, index part, vec* parameters,
                   vec* gradient) noexcept nogil


cdef inline index ceil_div(index count, index size) noexcept nogil:
    return (count + size - 1) // size
