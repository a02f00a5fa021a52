"""Serial tile kernels under one parallel driver.

Vector lanes run across units. A *block* is one vector's worth of units, packed as [parameter][lane]
(`layout`). A *tile* is up to 64 rows, stored as [column][row] and broadcast one value at a time.
A kernel works on one tile and holds no state; `contract.pxd` lists the kernels and their arguments.

`cython/` implements all of them, ahead of time, once per instruction set and float type. `numba/`
implements those whose cost grows with rows x units, specialised to one shape and this CPU. `driver`
owns threads, scratch memory, the order of sums and the skipping of far blocks, and reaches either
back end through the function pointers that `backends` looks up.
"""
