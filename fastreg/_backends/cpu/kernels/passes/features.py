"""The kernels that make features: monomials, and a value for each pair of a row and a centre.

Distances are sums of differences. Expanding them into products would cancel far from the origin.
"""

from typing import Any

from fastreg._backends.cpu.layout import CENTRE_REGISTERS, CentrePanels
from fastreg._backends.cpu.tuning import MONOMIAL_ROWS, PAIR_ROWS, PROJECTED_ROWS, WIDE_TILE_HEIGHT
from fastreg._backends.recipes import LAPLACIAN, POWER, RBF
from fastreg._base.arrays import Floats, Integers

from ..compiling import kernel, routine, sized_intrinsic, template
from ..simd.elementary import cos_of_turns, exp_of_negative
from ..simd.instructions import load_group, multiply_add, splat, store, zero_tile
from ..simd.vector_type import (
    INT64,
    LANES,
    Definition,
    call_math,
    cell_pointer,
    join,
    load_barrier,
    repeat,
    split,
)

_PANEL = CENTRE_REGISTERS * LANES


@kernel
def monomials(columns: Floats, factors: Integers, out: Floats) -> None:
    """Set each row of `out` to the product of the `columns` in that row of `factors`."""
    for first in range(0, out.shape[1], MONOMIAL_ROWS):
        part = slice(first, first + MONOMIAL_ROWS)
        for term in range(len(factors)):
            product, column = out[term][part], columns[factors[term, 0]][part]
            for row in range(len(product)):
                product[row] = column[row]
            for factor in factors[term][1:]:
                if factor < 0:
                    break
                column = columns[factor][part]
                for row in range(len(product)):
                    product[row] *= column[row]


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
            lines += load_barrier(builder, terms)
        return join(builder, lines)

    return tile(tile, centres, rows, at, pitch, kind), emit


@template
def _sum_terms(
    rows: Floats, pitch: int, count: int, centres: Floats, depth: int, sums: Floats, kind: int
) -> None:
    for first in range(0, count, WIDE_TILE_HEIGHT):
        tile = zero_tile(CENTRE_REGISTERS, WIDE_TILE_HEIGHT)
        for column in range(depth):
            cells = load_group(centres, column * _PANEL, LANES, CENTRE_REGISTERS)
            tile = _add_terms(tile, cells, rows, first * pitch + column, pitch, kind)
        store(sums, first * _PANEL, tile)


@routine
def _write_values(panels: CentrePanels, panel: int, sums: Floats, count: int, out: Floats) -> None:
    """Turn the sums of a panel into values, and write them to the first rows of `out`."""
    first, factor = panel * _PANEL, splat(panels.factor)
    offsets = load_group(panels.offsets, first, LANES, CENTRE_REGISTERS)
    for row in range(count):
        values = load_group(sums, row * _PANEL, LANES, CENTRE_REGISTERS)
        if panels.kind in (RBF, LAPLACIAN):
            values = exp_of_negative(values * splat(-panels.factor))
        elif panels.kind == POWER:
            values = base = multiply_add(values, factor, offsets)
            for _ in range(panels.degree - 1):
                values = values * base
        else:
            values = cos_of_turns(values + offsets) * factor
        at = row * panels.width + first
        if first + _PANEL <= panels.width:
            store(out, at, values)
        else:
            store(sums, row * _PANEL, values)
            for cell in range(panels.width - first):
                out[at + cell] = sums[row * _PANEL + cell]


@kernel
def pairwise(
    rows: Floats, pitch: int, count: int, panels: CentrePanels, sums: Floats, out: Floats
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
            _write_values(panels, panel, sums, length, out[first * panels.width :])


@kernel
def projected_pairwise(
    rows: Floats,
    pitch: int,
    count: int,
    panels: CentrePanels,
    sums: Floats,
    out: Floats,
    projection: CentrePanels,
    values: Floats,
) -> None:
    """As `pairwise`, times a matrix. The `values` of a few rows wait for that in cache."""
    for first in range(0, count, PROJECTED_ROWS):
        length = min(PROJECTED_ROWS, count - first)
        pairwise(rows[first * pitch :], pitch, length, panels, sums, values)
        pairwise(values, panels.width, length, projection, sums, out[first * projection.width :])
