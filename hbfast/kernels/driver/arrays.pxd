from hbfast.kernels.contract cimport Map, Table, index

cdef char* address(array) except? NULL
cdef char* checked(array, dtype, index size) except? NULL
cdef char* checked_vectors(array, dtype, index size) except? NULL
cdef const index* checked_order(order, index n_taken, index n_rows) except? NULL
cdef int describe_table(array, index n_rows, index n_columns, Table* table) except -1
cdef int describe_map(column_map, index n_dims, Map* map) except -1
