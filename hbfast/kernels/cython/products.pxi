# The product of small matrices, which is nearly all the work of a layer and of its optimiser.
#
# Lanes run across the result's columns, so rows of `right`, `start` and `out` are read and written in whole vectors,
# past their last column if need be. `left` is broadcast one number at a time, and so may be transposed for free.

cdef enum:
    LONG_TILE = 8  # sums in a tile of one row or one vector, so that none waits for its own last addition

cdef struct Matrix:
    real* data
    index row_stride, column_stride


cdef inline Matrix matrix(const real* data, index stride) noexcept nogil:
    return Matrix(<real*>data, stride, 1)


cdef inline Matrix flipped(Matrix a) noexcept nogil:
    return Matrix(a.data, a.column_stride, a.row_stride)


cdef inline real* entry(Matrix a, index row, index column) noexcept nogil:
    return a.data + row * a.row_stride + column * a.column_stride


cdef inline Matrix corner(Matrix a, index row, index column) noexcept nogil:
    return Matrix(entry(a, row, column), a.row_stride, a.column_stride)


cdef inline Matrix zeros() noexcept nogil:
    return matrix(NULL, 0)


cdef struct Product:
    index depth
    Matrix left, right, start, out


cdef inline void product_tile(const Product* p, index row, index column, index height, index width) noexcept nogil:
    cdef vec sums[MAX_PANEL * ROWS]
    cdef const real* left = p.left.data + row * p.left.row_stride
    cdef const real* right = p.right.data + column
    cdef index i, j, k
    for i in range(height):
        for j in range(width):
            sums[i * width + j] = splat(0)
    if p.start.data != NULL:
        for i in range(height):
            for j in range(width):
                sums[i * width + j] = read_vec(p.start.data + (row + i) * p.start.row_stride + column + j * LANES)
    for k in range(p.depth):
        for i in range(height):
            for j in range(width):
                sums[i * width + j] += splat(left[i * p.left.row_stride]) * read_vec(right + j * LANES)
        left += p.left.column_stride
        right += p.right.row_stride
    for i in range(height):
        for j in range(width):
            write_vec(p.out.data + (row + i) * p.out.row_stride + column + j * LANES, sums[i * width + j])


cdef inline void product_panel(const Product* p, index n_rows, index column, index width) noexcept nogil:
    """`n_rows` is a multiple of ROWS. A narrow panel has registers to spare for taller tiles."""
    cdef index row = 0
    while width == 1 and row + LONG_TILE <= n_rows:
        product_tile(p, row, column, LONG_TILE, 1)
        row += LONG_TILE
    while width == 2 and PANEL > 2 and row + 3 * ROWS <= n_rows:
        product_tile(p, row, column, 3 * ROWS // 2, 2)
        product_tile(p, row + 3 * ROWS // 2, column, 3 * ROWS // 2, 2)
        row += 3 * ROWS
    while row < n_rows:
        product_tile(p, row, column, ROWS, width)
        row += ROWS


cdef inline index product_strip(const Product* p, index row, index done, index n_vectors, index width) noexcept nogil:
    """As many tiles of one row as fit after the vectors that are `done`. Returns how many are done then."""
    while done + width <= n_vectors:
        product_tile(p, row, done * LANES, 1, width)
        done += width
    return done


cdef void product(
    index n_rows, index n_columns, index depth, Matrix left, Matrix right, Matrix start, Matrix out
) noexcept nogil:
    """out = start + left right. `start` may be `out`, or `zeros()`, or one row with a stride of 0."""
    cdef Product p = Product(depth, left, right, start, out)
    cdef index n_vectors = ceil_div(n_columns, LANES), n_tiled = n_rows - n_rows % ROWS, done = 0, width, row
    while n_tiled and done < n_vectors:
        # A last panel of one vector would be slow, so the one before leaves it two.
        width = PANEL - 1 if n_vectors - done == PANEL + 1 else min(<index>PANEL, n_vectors - done)
        if width >= PANEL:
            product_panel(&p, n_tiled, done * LANES, PANEL)
        elif width == 3:
            product_panel(&p, n_tiled, done * LANES, 3)
        elif width == 2:
            product_panel(&p, n_tiled, done * LANES, 2)
        else:
            product_panel(&p, n_tiled, done * LANES, 1)
        done += width
    for row in range(n_tiled, n_rows):
        done = product_strip(&p, row, 0, n_vectors, LONG_TILE)
        done = product_strip(&p, row, done, n_vectors, 4)
        done = product_strip(&p, row, done, n_vectors, 2)
        product_strip(&p, row, done, n_vectors, 1)


cdef void transpose(
    index n_rows, index n_columns, const real* source, index source_stride, real* target, index target_stride
) noexcept nogil:
    cdef index whole_rows = n_rows - n_rows % 4, whole_columns = n_columns - n_columns % 4, row, column
    for row in range(whole_rows // 4):
        for column in range(whole_columns // 4):
            transpose_four(
                source + (row * source_stride + column) * 4, source_stride,
                target + (column * target_stride + row) * 4, target_stride,
            )
    for column in range(whole_columns, n_columns):
        for row in range(whole_rows):
            target[column * target_stride + row] = source[row * source_stride + column]
    for row in range(whole_rows, n_rows):
        for column in range(n_columns):
            target[column * target_stride + row] = source[row * source_stride + column]
