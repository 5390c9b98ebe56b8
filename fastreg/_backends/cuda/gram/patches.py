"""Sharing out the moments among blocks and teams.

Columns form groups of `side`. A *patch* holds the products of two groups. A *job* is as many
patches as one block has teams, from as few groups as possible, since the block stages those.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg._backends.cuda.tuning import GramShape
from fastreg._base.arrays import Integers

# The fields of a patch: where its two groups start in the panel, and among all columns.
LEFT_PLACE, RIGHT_PLACE, FIRST_ROW, FIRST_COLUMN = range(4)
PATCH_FIELDS = 4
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


def _packed(design: int, width: int, shape: GramShape) -> list[list[tuple[int, int]]]:
    teams = shape.threads // shape.team_size
    strip = math.isqrt(teams)
    most_groups = strip + teams // strip
    jobs: list[list[tuple[int, int]]] = [[]]
    staged: set[int] = set()
    for patch in _needed_patches(-(-design // shape.side), -(-width // shape.side), strip):
        staged.update(patch)
        if len(jobs[-1]) == teams or len(staged) > most_groups:
            jobs.append([])
            staged = set(patch)
        jobs[-1].append(patch)
    return jobs


@functools.lru_cache(maxsize=2)
def jobs_for(design: int, width: int, is_weighted: bool, shape: GramShape) -> Jobs:
    """Cover all sums that have a meaning. The weights, if any, are the last column of each job."""
    packed, side = _packed(design, width, shape), shape.side
    patches = np.full((len(packed), max(map(len, packed)), PATCH_FIELDS), NO_PATCH, np.int64)
    staged = []
    for job, pairs in enumerate(packed):
        groups, places = np.unique(pairs, return_inverse=True)
        patches[job, : len(pairs)] = side * np.hstack([places.reshape(-1, 2), pairs])
        listed = (side * groups[:, None] + np.arange(side)).ravel()
        staged.append(listed[listed < width])
    columns = np.full((len(packed), max(map(len, staged)) + is_weighted), width + 1, np.int64)
    for job, listed in enumerate(staged):
        columns[job, : len(listed)] = listed
    if is_weighted:
        columns[:, -1] = width
    return Jobs(columns, patches)
