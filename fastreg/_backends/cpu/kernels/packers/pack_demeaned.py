"""The packer of rows less their fixed effects. It works between two other packers, in cache."""

from typing import Any

import numpy as np

from fastreg._backends.cpu.layout import (
    ADDRESS,
    CODE_STRIDE,
    CODES,
    COLUMN_STRIDE,
    DEMEANED_BUFFER,
    EFFECT_STRIDE,
    EFFECTS,
    F8_PACKER,
    FACTORS,
    IS_REMAINDER,
    LEVELS,
    PACKER,
    PADDED_COLUMNS,
    ROW_STRIDE,
)

from ..passes.compensated import two_sum
from ..simd.instructions import load, store, zeros
from ..simd.vector_type import LANES
from .calling import BlockRows, Placement, Source, arguments_of_pack, pack
from .memory import address_of, doubles_at, word_at


def pack_demeaned(request: Any) -> None:
    """Pack a block of one strip. The differences are rounded once, however much they cancel."""
    source, rows, place, scale, shift, block = arguments_of_pack(request)
    own, columns = source.address, source.columns
    padded, panel_pitch = word_at(own, PADDED_COLUMNS), (rows.length + LANES) * LANES
    cells = padded * (rows.length + LANES)
    buffer = doubles_at(word_at(own, DEMEANED_BUFFER), 2 * (padded + cells))
    ones, no_shift, given = buffer[:padded], buffer[padded:], buffer[2 * padded :]
    demeaned = given[cells:]
    strides = word_at(own, ROW_STRIDE), word_at(own, COLUMN_STRIDE)
    inner = Source(word_at(own, PACKER), word_at(own, ADDRESS), *strides, columns, source.first)
    pack(inner, rows, Placement(0, panel_pitch, 0), ones, no_shift, given)

    factors, code_pitch = word_at(own, FACTORS), word_at(own, CODE_STRIDE) // 4
    words = ((factors - 1) * code_pitch + rows.length + 1) // 2
    codes = doubles_at(word_at(own, CODES) + 4 * rows.first, words).view(np.int32)
    pitch, levels = word_at(own, EFFECT_STRIDE) // 8, word_at(own, LEVELS)
    effects = doubles_at(word_at(own, EFFECTS) + 8 * source.first, (levels + 1) * pitch + LANES)
    is_remainder = word_at(own, IS_REMAINDER)
    for column in range(0, columns, LANES):
        less_origin = zeros(1) - load(effects, levels * pitch + column)
        for row in range(rows.length):
            cell = load(given, column // LANES * panel_pitch + row * LANES)
            high, low = two_sum(cell, less_origin)
            for factor in range(factors):
                level = max(codes[np.uint64(factor * code_pitch + row)], 0)
                high, roundoff = two_sum(high, zeros(1) - load(effects, level * pitch + column))
                low = low + roundoff
            result = two_sum(high, low)[1] if is_remainder else high + low
            store(demeaned, row * padded + column, result)

    packed = Source(word_at(own, F8_PACKER), address_of(demeaned), 8 * padded, 8, columns, 0)
    placement = Placement(place.column, place.pitch, 0)
    pack(packed, BlockRows(0, 1, rows.length, 0), placement, scale, shift, block)
