"""Adding the sums of two chunks, whose shifts and scales may differ."""

import numpy as np

from fastreg._arrays import Floats, Integers
from fastreg._backends.blas.merging import merge
from fastreg._backends.interface import Frame
from fastreg._solvers.sums import (
    Sums,
    exponents_of,
)


def _partners(sums: Sums) -> Integers:
    """Return, for each entry of the sums, the column that its row's own is multiplied with."""
    width, n = sums.values.shape[0], sums.features
    partners = np.tile(np.arange(n + 2), (width, 1))
    partners[:, n + 1] = np.arange(width)
    return partners


def _rescaled(sums: Sums, scale: Floats, weight_scale: float) -> Sums:
    bits = exponents_of(scale) - exponents_of(sums.frame.scale)
    weight_bits = exponents_of(weight_scale) - exponents_of(sums.frame.weight_scale)
    if not (bits.any() or weight_bits):
        return sums
    values = sums.values.ldexp(bits[:, None] + bits[_partners(sums)] + weight_bits)
    frame = Frame(np.ldexp(sums.frame.shift, bits), scale, weight_scale)
    exposure = np.ldexp(sums.exposed_squares(), 2 * bits + weight_bits)
    return sums._replace(values=values, frame=frame, exposure=exposure)


@np.errstate(all="ignore")
def _at_one_scale(a: Sums, b: Sums) -> tuple[Sums, Sums]:
    # The smaller scale fits both, but that of a column of zeros means nothing.
    a_scale, b_scale = (
        np.where((s.frame.shift == 0) & (s.squares().high == 0), np.inf, s.frame.scale)
        for s in (a, b)
    )
    scale = np.nan_to_num(np.minimum(a_scale, b_scale), posinf=1.0)
    weight_scale = min(a.frame.weight_scale, b.frame.weight_scale)
    return _rescaled(a, scale, weight_scale), _rescaled(b, scale, weight_scale)


def add_sums(a: Sums, b: Sums) -> Sums:
    """Return the sums of the rows of both, about their common mean."""
    if not (a.n_rows and b.n_rows):
        return a if a.n_rows else b
    if a.frame.weight_scale != b.frame.weight_scale or (a.frame.scale != b.frame.scale).any():
        a, b = _at_one_scale(a, b)
    values, shift, exposure = merge(
        *((s.values, s.frame.shift, s.unit, s.exposure) for s in (a, b))
    )
    frame = a.frame._replace(shift=shift)
    return Sums(values, frame, a.n_rows + b.n_rows, max(a.unit, b.unit), exposure)
