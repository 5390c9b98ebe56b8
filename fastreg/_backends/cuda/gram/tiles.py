"""The register tiles of the moments kernel: products of a panel's columns, summed over its rows.

A thread keeps `sums` of the last few rows, and folds them into `totals` before their rounding
errors can pile up. Both hold a tile for each word.
"""

from typing import Any, NamedTuple

from fastreg._backends.cuda.numbers import add_product, add_to_total, load, multiply, store
from fastreg._backends.cuda.panels import LOW_WORDS, Layout
from fastreg._backends.cuda.runtime.instructions import (
    add_tensor_product,
    add_tensor_product_in_halves,
    advance,
    divide,
    rounded_product,
    small,
)
from fastreg._backends.cuda.runtime.language import Doubles, device_function
from fastreg._backends.cuda.tuning import EXTENDED, TENSOR

# A tensor core multiplies this many rows at a time, of columns that lie this far apart.
TENSOR_ROWS, TENSOR_SPACING = 4, 8


class ThreadTile(NamedTuple):
    """The constants of a thread's share of a patch. Its columns lie `spacing` apart.

    It has `size` sums, with those of the border. A team takes `depth` rows of a panel in a turn.
    """

    method: int
    rows: int
    columns: int
    size: int
    spacing: int
    depth: int


class Share(NamedTuple):
    """A thread's part in the turns at a panel: one in each `lanes`, from turn `lane` on.

    In a turn it finds its columns from the cells `left`, `right` and `border` on, and a `weight`.
    """

    lane: int
    lanes: int
    left: int
    right: int
    border: int
    weight: int
    has_border: bool
    is_weighted: bool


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
    size = tile.size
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
def _add_block(upper: Doubles, apart: int, left: Doubles, right: float, method: int) -> None:
    """Add the products of two cells of each thread with one, to two pairs of sums."""
    lower = advance(upper, apart)
    held = upper[0], upper[1], lower[0], lower[1]
    upper[0], upper[1], lower[0], lower[1] = tensor_product((left[0], left[1]), right, held, method)


@device_function
def add_to_tile(
    sums: Doubles, left: Doubles, right: Doubles, side: int, is_lower: bool, method: int
) -> None:
    """Add the products of `side` cells of each thread of a warp, or if `is_lower` the triangle."""
    for pair in range(side // 2):
        for j in range(side):
            if not is_lower or j < 2 * pair + 2:
                upper = advance(sums, 4 * pair * side + 2 * j)
                _add_block(upper, 2 * side, advance(left, 2 * pair), right[j], method)


@device_function
def _add_row(sums: Doubles, row: Doubles, share: Share, tile: ThreadTile) -> None:
    is_extended = tile.method == EXTENDED
    for i in range(tile.rows):
        left = load(row, share.left + i * tile.spacing, LOW_WORDS, is_extended)
        if share.is_weighted:
            left = multiply(left, (row[share.weight], 0.0), is_extended)
        for j in range(tile.columns):
            right = load(row, share.right + j * tile.spacing, LOW_WORDS, is_extended)
            at = i * tile.columns + j
            total = add_product(load(sums, at, tile.size, is_extended), left, right, is_extended)
            store(sums, at, tile.size, total, is_extended)


@device_function
def border_sums(tile: ThreadTile, row: int) -> int:
    """Return where a row of a tile on the diagonal has its two products with the border.

    A large tile has room for them above the diagonal, and would spill if it had more registers.
    """
    if tile.rows == 2:
        return tile.rows * tile.columns + 2 * row
    return (row & 1) * tile.columns + tile.rows + (row & -2)


@device_function
def _add_four_rows(
    sums: Doubles, row: Doubles, share: Share, tile: ThreadTile, spare: Doubles
) -> None:
    """Add four rows on the tensor cores. A patch that has the border lies on the diagonal."""
    left, right = spare, advance(spare, tile.rows)
    for i in range(tile.rows):
        right[i] = row[share.right + i * tile.spacing]
        left[i] = right[i] if share.has_border else row[share.left + i * tile.spacing]
        if share.is_weighted:
            left[i] = rounded_product(left[i], row[share.weight])
    add_to_tile(sums, left, right, tile.rows, share.has_border, tile.method)
    if share.has_border:
        for pair in range(tile.rows // 2):
            upper, lower = border_sums(tile, 2 * pair), border_sums(tile, 2 * pair + 1)
            lefts, border = advance(left, 2 * pair), row[share.border]
            _add_block(advance(sums, upper), lower - upper, lefts, border, tile.method)


@device_function
def _take_turns(
    sums: Doubles,
    spare: Doubles,
    panel: Doubles,
    layout: Layout,
    turns: int,
    share: Share,
    tile: ThreadTile,
) -> None:
    turn, cells = share.lane, advance(panel, small(share.lane * layout.pitch))
    while turn < turns:
        if tile.method >= TENSOR:
            for step in range(divide(tile.depth, TENSOR_ROWS)[0]):
                row = advance(cells, small(step * TENSOR_ROWS * layout.apart))
                _add_four_rows(sums, row, share, tile, spare)
        else:
            _add_row(sums, cells, share, tile)
        turn, cells = small(turn + share.lanes), advance(cells, small(share.lanes * layout.pitch))


@device_function
def _known(share: Share, has_border: bool, is_weighted: bool) -> Share:
    lane, lanes, left, right, border, weight, _, _ = share
    return Share(lane, lanes, left, right, border, weight, has_border, is_weighted)


@device_function
def add_panel(
    sums: Doubles,
    spare: Doubles,
    panel: Doubles,
    layout: Layout,
    rows: int,
    share: Share,
    tile: ThreadTile,
) -> None:
    """Add a team's share of a panel, in which absent rows and those past the last are zeros."""
    turns = min(rows, small(layout.lanes)) if tile.method >= TENSOR else rows
    # Each kind of patch gets a loop of its own, which has no branches.
    if tile.method >= TENSOR and share.has_border:
        if share.is_weighted:
            _take_turns(sums, spare, panel, layout, turns, _known(share, True, True), tile)
        else:
            _take_turns(sums, spare, panel, layout, turns, _known(share, True, False), tile)
    elif share.is_weighted:
        _take_turns(sums, spare, panel, layout, turns, _known(share, False, True), tile)
    else:
        _take_turns(sums, spare, panel, layout, turns, _known(share, False, False), tile)
