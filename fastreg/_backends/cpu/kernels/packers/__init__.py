"""Packers, which copy a block of the user's rows to a cache-sized float64 buffer.

Only they know about dtypes and strides. A packer is compiled per dtype, and
kernels call it by address, so that each kernel compiles once for all inputs.

A packed block has one of two layouts. In both, `pitch` is the distance between panels:

* row panels, where a register holds `LANES` columns of one row:
  ``block[column // LANES * pitch + row * LANES + column % LANES]``
* column panels, where a register holds `LANES` rows of one column:
  ``block[row // LANES * pitch + column * LANES + row % LANES]``

A packer may run up to ``LANES - 1`` columns past its source and leave ``-shift`` there, so sources
are packed from left to right, and blocks and scalings are padded.

As in BLIS, `rs` and `cs` are the row and the column stride. Here they count bytes.
"""
