"""Adding the sums of two chunks, whose shifts and scales may differ."""

import numpy as np

from fastreg._base.arrays import Floats, Integers
from fastreg._data.shift_scale import ShiftScale
from fastreg._linalg.gram import Gram, exponents_of
from fastreg._native.merging import merge


def _partners(gram: Gram) -> Integers:
    """Return, for each entry of the sums, the column that its row's own is multiplied with."""
    width, n = gram.values.shape[0], gram.features
    partners = np.tile(np.arange(n + 2), (width, 1))
    partners[:, n + 1] = np.arange(width)
    return partners


def _rescaled(gram: Gram, scale: Floats, weight_scale: float) -> Gram:
    bits = exponents_of(scale) - exponents_of(gram.scaling.scale)
    weight_bits = exponents_of(weight_scale) - exponents_of(gram.scaling.weight_scale)
    if not (bits.any() or weight_bits):
        return gram
    values = gram.values.ldexp(bits[:, None] + bits[_partners(gram)] + weight_bits)
    scaling = ShiftScale(np.ldexp(gram.scaling.shift, bits), scale, weight_scale)
    error_scale = np.ldexp(gram.error_squares(), 2 * bits + weight_bits)
    return gram._replace(values=values, scaling=scaling, error_scale=error_scale)


@np.errstate(all="ignore")
def _at_one_scale(a: Gram, b: Gram) -> tuple[Gram, Gram]:
    # The smaller scale fits both, but that of a column of zeros means nothing.
    a_scale, b_scale = (
        np.where((s.scaling.shift == 0) & (s.squares().high == 0), np.inf, s.scaling.scale)
        for s in (a, b)
    )
    scale = np.nan_to_num(np.minimum(a_scale, b_scale), posinf=1.0)
    weight_scale = min(a.scaling.weight_scale, b.scaling.weight_scale)
    return _rescaled(a, scale, weight_scale), _rescaled(b, scale, weight_scale)


def add_grams(a: Gram, b: Gram) -> Gram:
    """Return the sums of the rows of both, about their common mean."""
    if not (a.n_rows and b.n_rows):
        return a if a.n_rows else b
    if (
        a.scaling.weight_scale != b.scaling.weight_scale
        or (a.scaling.scale != b.scaling.scale).any()
    ):
        a, b = _at_one_scale(a, b)
    values, shift, error_scale = merge(
        *((s.values, s.scaling.shift, s.unit, s.error_scale) for s in (a, b))
    )
    scaling = a.scaling._replace(shift=shift)
    return Gram(values, scaling, a.n_rows + b.n_rows, max(a.unit, b.unit), error_scale)
