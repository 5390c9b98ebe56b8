"""Sharing out the moments among blocks and teams.

Columns form groups of `side`. A *patch* holds the products of two groups. A *job* is as many
patches as one block has teams, from as few groups as possible, since the block stages those.

The ones and a few targets often spill into a last group. On tensor cores such a *border* gets no
patches with the other groups: each patch on the diagonal takes its group's products with it.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._backends.cuda.tuning import TENSOR, GramShape
from fastreg._base.arrays import Integers

from .tiles import TENSOR_SPACING

# The fields of a patch: where its two groups start in the panel, and among all columns. The last is
# where the border starts in the panel, if the patch takes it.
LEFT_PLACE, RIGHT_PLACE, FIRST_ROW, FIRST_COLUMN, BORDER_PLACE = range(5)
PATCH_FIELDS = 5
NO_PATCH = -1


class Jobs(NamedTuple):
    """For each job, its columns of ``[X, 1, Y, weights, 0]``, and its patches."""

    columns: Integers
    patches: Integers


def _needed_patches(design_groups: int, groups: int, strip: int) -> Iterator[tuple[int, int]]:
    """Go down the lower triangle in strips. Groups of targets also need their own squares."""
    for first in range(0, design_groups, strip):
        is_last = first + strip >= design_groups
        for left in range(first, groups):
            yield from (
                (left, right) for right in range(first, min(first + strip, design_groups, left + 1))
            )
            if is_last and left >= design_groups:
                yield left, left


def _strip_and_most_groups(shape: GramShape) -> tuple[int, int]:
    strip = math.isqrt(shape.teams)
    return strip, strip + shape.teams // strip


def most_columns(shape: GramShape) -> int:
    """Return how many columns a job may stage: its groups, the border and the weights."""
    return _strip_and_most_groups(shape)[1] * shape.side + TENSOR_SPACING + 1


def _packed(design: int, width: int, border: int, shape: GramShape) -> list[list[tuple[int, int]]]:
    strip, most_groups = _strip_and_most_groups(shape)
    jobs: list[list[tuple[int, int]]] = [[]]
    staged: set[int] = set()
    for patch in _needed_patches(-(-design // shape.side), -(-width // shape.side), strip):
        if patch[0] == border > patch[1]:
            continue
        staged.update(patch)
        if len(jobs[-1]) == shape.teams or len(staged) > most_groups:
            jobs.append([])
            staged = set(patch)
        jobs[-1].append(patch)
    return jobs


@functools.lru_cache(maxsize=2)
def jobs_for(design: int, width: int, is_weighted: bool, shape: GramShape) -> Jobs:
    """Cover all sums that have a meaning. The weights, if any, are the last column of each job."""
    side, (last, spilled) = shape.side, divmod(width, shape.side)
    border = last if shape.method >= TENSOR and 0 < spilled <= TENSOR_SPACING else NO_PATCH
    packed = _packed(design, width, border, shape)
    patches = np.full((len(packed), max(map(len, packed)), PATCH_FIELDS), NO_PATCH, np.int64)
    staged = []
    for job, pairs in enumerate(packed):
        bordered = [at for at, (left, right) in enumerate(pairs) if left == right < border]
        groups = np.unique([*np.ravel(pairs), *[border] * len(bordered)])
        places = np.searchsorted(groups, pairs)
        patches[job, : len(pairs), :BORDER_PLACE] = side * np.hstack([places, pairs])
        patches[job, bordered, BORDER_PLACE] = side * (len(groups) - 1)
        listed = (side * groups[:, None] + np.arange(side)).ravel()
        staged.append(listed[listed < width])
    columns = np.full((len(packed), max(map(len, staged)) + is_weighted), width + 1, np.int64)
    for job, listed in enumerate(staged):
        columns[job, : len(listed)] = listed
    if is_weighted:
        columns[:, -1] = width
    return Jobs(columns, patches)
