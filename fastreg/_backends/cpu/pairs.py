"""A value for each pair of a row and a centre, from register tiles of their distances or products.

Distances are sums of differences. Expanding them into products would cancel far from the origin.
"""

from typing import Any, NamedTuple

from fastreg._backends.recipes import LAPLACIAN, POWER, RBF
from fastreg._base.arrays import Floats, Integers

from .compiling import kernel, routine, sized_intrinsic, template
from .elementary import cos_of_turns, exp_of_negative
from .simd import load_group, multiply_add, splat, store, zero_tile
from .target import LANES
from .tuning import PAIR_ROWS, WIDE_TILE_HEIGHT
from .vector_type import INT64, Definition, call_math, cell_pointer, in_order, join, repeat, split

_ACROSS = 3
PANEL = _ACROSS * LANES


class Panels(NamedTuple):
    """Centres in groups of `PANEL`, each a row of `cells` that is `depths` columns of X deep."""

    cells: Floats
    depths: Integers
    offsets: Floats
    width: int
    kind: int
    factor: float
    degree: int


@sized_intrinsic
def _add_terms(
    _: Any, tile: Any, centres: Any, rows: Any, at: Any, pitch: Any, kind: Any
) -> Definition:
    """Add one column's terms to a tile, which has a line for each row from `at` on."""

    def term(builder: Any, centre: Any, cell: Any, total: Any) -> Any:
        if kind.literal_value == POWER:
            return call_math(builder, "fmuladd", centre, cell, total)
        difference = builder.fsub(centre, cell)
        if kind.literal_value == RBF:
            return call_math(builder, "fmuladd", difference, difference, total)
        return builder.fadd(total, call_math(builder, "fabs", difference))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        totals, lines = iter(split(builder, arguments[0])), []
        for line in range(WIDE_TILE_HEIGHT):
            position = builder.add(arguments[3], builder.mul(arguments[4], INT64(line)))
            cell = builder.load(cell_pointer(context, builder, rows, arguments[2], position, 1))
            repeated = repeat(builder, cell)
            terms = [term(builder, c, repeated, next(totals)) for c in split(builder, arguments[1])]
            lines += in_order(builder, terms)
        return join(builder, lines)

    return tile(tile, centres, rows, at, pitch, kind), emit


@template
def _sum_terms(
    rows: Floats, pitch: int, count: int, centres: Floats, depth: int, sums: Floats, kind: int
) -> None:
    for first in range(0, count, WIDE_TILE_HEIGHT):
        tile = zero_tile(_ACROSS, WIDE_TILE_HEIGHT)
        for column in range(depth):
            cells = load_group(centres, column * PANEL, LANES, _ACROSS)
            tile = _add_terms(tile, cells, rows, first * pitch + column, pitch, kind)
        store(sums, first * PANEL, tile)


@routine
def _finish(panels: Panels, panel: int, sums: Floats, count: int, out: Floats) -> None:
    """Turn the sums of a panel into values, and write them to the first rows of `out`."""
    first, factor = panel * PANEL, splat(panels.factor)
    offsets = load_group(panels.offsets, first, LANES, _ACROSS)
    for row in range(count):
        values = load_group(sums, row * PANEL, LANES, _ACROSS)
        if panels.kind in (RBF, LAPLACIAN):
            values = exp_of_negative(values * splat(-panels.factor))
        elif panels.kind == POWER:
            values = base = multiply_add(values, factor, offsets)
            for _ in range(panels.degree - 1):
                values = values * base
        else:
            values = cos_of_turns(values + offsets) * factor
        at = row * panels.width + first
        if first + PANEL <= panels.width:
            store(out, at, values)
        else:
            store(sums, row * PANEL, values)
            for cell in range(panels.width - first):
                out[at + cell] = sums[row * PANEL + cell]


@kernel
def pair_up(
    rows: Floats, pitch: int, count: int, panels: Panels, sums: Floats, out: Floats
) -> None:
    """Fill a flat (count, width) `out`. The flat `rows` must go on to the end of a tile."""
    for first in range(0, count, PAIR_ROWS):
        part, length = rows[first * pitch :], min(PAIR_ROWS, count - first)
        for panel in range(len(panels.depths)):
            centres, depth = panels.cells[panel], panels.depths[panel]
            if panels.kind == RBF:
                _sum_terms(part, pitch, length, centres, depth, sums, RBF)
            elif panels.kind == LAPLACIAN:
                _sum_terms(part, pitch, length, centres, depth, sums, LAPLACIAN)
            else:
                _sum_terms(part, pitch, length, centres, depth, sums, POWER)
            _finish(panels, panel, sums, length, out[first * panels.width :])
