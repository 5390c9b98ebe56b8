"""The register tiles of the moments kernel: products of a panel's columns, summed over its rows.

A thread keeps `sums` of the last few rows, and folds them into `totals` before their rounding
errors can pile up. Both hold a tile for each word.
"""

from typing import Any, NamedTuple

from fastreg._backends.cuda.numbers import add_product, add_to_total, load, multiply, store
from fastreg._backends.cuda.panels import LOW_WORDS
from fastreg._backends.cuda.runtime.instructions import (
    add_tensor_product,
    add_tensor_product_in_halves,
    advance,
    rounded_product,
    small,
)
from fastreg._backends.cuda.runtime.language import Doubles, device_function
from fastreg._backends.cuda.tuning import EXTENDED, TENSOR

# A tensor core multiplies this many rows at a time, of columns that lie this far apart.
TENSOR_ROWS, TENSOR_SPACING = 4, 8


class ThreadTile(NamedTuple):
    """The constants of a thread's share of a patch. Its columns lie `spacing` apart."""

    method: int
    rows: int
    columns: int
    spacing: int


class PanelOperands(NamedTuple):
    """Where a thread finds its left and right columns and the weights, in a row of the panel."""

    left: int
    right: int
    weight: int
    is_weighted: bool
    weight_scale: float


@device_function
def first_operands(tile: ThreadTile, member: int) -> tuple[int, int]:
    """Return the first left and right column of a patch that a member of its team reads."""
    if tile.method >= TENSOR:
        return member // TENSOR_ROWS, member // TENSOR_ROWS
    return member // tile.spacing, member % tile.spacing


@device_function
def place_in_patch(tile: ThreadTile, member: int, row: int, column: int) -> tuple[int, int]:
    """Return which entry of the patch an entry of a member's tile is."""
    left, right = first_operands(tile, member)
    if tile.method >= TENSOR:
        right = 2 * (member % TENSOR_ROWS) + column % 2
        return left + row * tile.spacing, right + column // 2 * tile.spacing
    return left + row * tile.spacing, right + column * tile.spacing


@device_function
def fold_plain(sums: Doubles, totals: Doubles, size: int, apart: int) -> None:
    """Move the sums into the totals. What a total cannot hold starts the next sum (Kahan)."""
    for at in range(size):
        total = totals[at * apart] + sums[at]
        sums[at] -= total - totals[at * apart]
        totals[at * apart] = total


@device_function
def fold(sums: Doubles, totals: Doubles, tile: ThreadTile) -> None:
    """Move the sums into the totals."""
    size = tile.rows * tile.columns
    if tile.method == EXTENDED:
        for at in range(size):
            add_to_total(totals, at, size, load(sums, at, size, True), True)
            store(sums, at, size, (0.0, 0.0), True)
    else:
        fold_plain(sums, totals, size, 1)


@device_function
def tensor_product(left: Any, right: float, sums: Any, method: int) -> Any:
    """As `add_tensor_product`, by the instruction that a device has."""
    if method == TENSOR:
        return add_tensor_product(left, right, sums)
    return add_tensor_product_in_halves(left, right, sums)


@device_function
def add_to_tile(
    sums: Doubles, left: Doubles, right: Doubles, side: int, is_lower: bool, method: int
) -> None:
    """Add the products of `side` cells of each thread of a warp, or if `is_lower` the triangle."""
    for pair in range(side // 2):
        for j in range(side):
            if not is_lower or j < 2 * pair + 2:
                upper = advance(sums, 4 * pair * side + 2 * j)
                lower, lefts = advance(upper, 2 * side), (left[2 * pair], left[2 * pair + 1])
                held = upper[0], upper[1], lower[0], lower[1]
                upper[0], upper[1], lower[0], lower[1] = tensor_product(
                    lefts, right[j], held, method
                )


@device_function
def _add_row(sums: Doubles, row: Doubles, operands: PanelOperands, tile: ThreadTile) -> None:
    is_extended, size = tile.method == EXTENDED, tile.rows * tile.columns
    weight = 1.0
    if operands.is_weighted:
        weight = rounded_product(row[operands.weight], operands.weight_scale)
        if weight == 0:
            return
    for i in range(tile.rows):
        left = load(row, operands.left + i * tile.spacing, LOW_WORDS, is_extended)
        if operands.is_weighted:
            left = multiply(left, (weight, 0.0), is_extended)
        for j in range(tile.columns):
            right = load(row, operands.right + j * tile.spacing, LOW_WORDS, is_extended)
            at = i * tile.columns + j
            total = add_product(load(sums, at, size, is_extended), left, right, is_extended)
            store(sums, at, size, total, is_extended)


@device_function
def _add_four_rows(
    sums: Doubles,
    row: Doubles,
    is_present: bool,
    operands: PanelOperands,
    tile: ThreadTile,
    spare: Doubles,
) -> None:
    """Add four rows on the tensor cores. Each thread of the warp passes the one that it reads."""
    left, right = spare, advance(spare, tile.rows)
    for i in range(tile.rows):
        left[i] = row[operands.left + i * tile.spacing]
        right[i] = row[operands.right + i * tile.spacing]
    if operands.is_weighted:
        weight = rounded_product(row[operands.weight], operands.weight_scale)
        is_present = is_present and weight != 0
        for i in range(tile.rows):
            left[i] = rounded_product(left[i], weight)
    # All threads must take part, so an absent row, which may hold NaN, turns into zeros.
    if not is_present:
        for i in range(tile.rows):
            left[i] = right[i] = 0.0
    add_to_tile(sums, left, right, tile.rows, False, tile.method)


class Share(NamedTuple):
    """The rows of a panel that a team takes: one step in each `lanes`, from step `lane` on."""

    rows: int
    pitch: int
    lane: int
    lanes: int
    member: int


@device_function
def add_panel(
    sums: Doubles,
    spare: Doubles,
    panel: Doubles,
    share: Share,
    operands: PanelOperands,
    tile: ThreadTile,
) -> None:
    """Add a team's share of a panel."""
    step = TENSOR_ROWS if tile.method >= TENSOR else 1
    own, first = small(share.member % step), small(share.lane * step)
    row = advance(panel, (first + own) * share.pitch)
    while first < share.rows:
        if tile.method >= TENSOR:
            _add_four_rows(sums, row, small(first + own) < share.rows, operands, tile, spare)
        else:
            _add_row(sums, row, operands, tile)
        first = small(first + share.lanes * step)
        row = advance(row, share.lanes * step * share.pitch)
