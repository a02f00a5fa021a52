# Which rows of a table make up each step's batch.

from libc.stdint cimport uint32_t, uint64_t

from hbfast.kernels.contract cimport TILE_ROWS, index

cdef struct Batches:
    const index* order  # of the table's rows, or NULL for their own
    index n_rows
    index batch_rows  # at most
    index first_step  # where a pass begins
    index pass_steps  # the steps in a pass, or 0 to take the rows from end to end
    uint64_t seed


cdef inline uint64_t scramble(uint64_t value) noexcept nogil:
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)


cdef inline index draw_rows(const Batches* batches, index step, index first, index count, index* rows) noexcept nogil:
    """One row from each stratum of `pass_steps` neighbours, such that a pass takes every row exactly once.

    It needs no state, keeps rows in the order they have in the table, and is as good for a sorted table as
    for a shuffled one. The last stratum may be short, and then sits some steps out.
    """
    cdef index size = batches.pass_steps, taken = step - batches.first_step, row, within
    cdef uint64_t key = scramble(batches.seed + <uint64_t>(batches.first_step + taken // size))
    # A prime stride, so that consecutive steps do not take neighbouring rows.
    cdef index phase = (taken % size) * 2654435761LL % size
    for row in range(count):
        within = phase + <index>(<uint32_t>scramble(key + <uint64_t>(first + row)) * <uint64_t>size >> 32)
        rows[row] = (first + row) * size + within - size * (within >= size)
    return count - (count > 0 and rows[count - 1] >= batches.n_rows)


cdef inline index choose_rows(const Batches* batches, index step, index tile, index* rows) noexcept nogil:
    """The rows of one tile of a step's batch; returns how many."""
    cdef index first = tile * TILE_ROWS, count = min(TILE_ROWS, batches.batch_rows - first), row
    if batches.pass_steps:
        count = draw_rows(batches, step, first, count, rows)
    else:
        first += step * batches.batch_rows
        count = min(count, batches.n_rows - first)
        for row in range(count):
            rows[row] = first + row
    if batches.order != NULL:
        for row in range(count):
            rows[row] = batches.order[rows[row]]
    return count
