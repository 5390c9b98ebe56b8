"""The residual kernel, plain and compensated: the Frobenius loss and its gradient."""

import functools
from typing import NamedTuple

from fastreg._backends.cuda.runtime.driver import Memory
from fastreg._backends.cuda.runtime.instructions import advance, pointer_to
from fastreg._backends.cuda.runtime.kernels import GpuKernel, kernel
from fastreg._backends.cuda.runtime.language import Doubles, cuda, thread_in_block

from . import applying, tuning
from .applying import Cut, Parameters
from .numbers import kept_words
from .sources import DeviceRows, Feed
from .totals import Totals
from .tuning import ROW_THREADS, RowShape


class ResidualSums(NamedTuple):
    """The products of the residuals with the design, and their squares, then the total weight."""

    products: Totals | None
    squares: Totals


@functools.cache
def residual_kernel(shape: RowShape) -> GpuKernel:
    """Return the kernel of a shape. Block (job, split) takes every n-th panel of rows."""
    words, per_word = kept_words(shape.is_extended), shape.targets + 1
    kept = words * per_word

    @kernel(ROW_THREADS, shape.blocks, variant=shape)
    def residual(
        source: DeviceRows,
        cut: Cut,
        model: Parameters,
        squares: Doubles,
        gradient: int,
        products: Doubles,
    ) -> None:
        job, split = applying.start_job(source, cut, model, shape), int(cuda.blockIdx.y)
        totals = pointer_to(cuda.local.array(kept, cuda.types.float64))
        for at in range(kept):
            totals[at] = 0.0
        first = split * cut.layout.rows
        while first < source.rows:
            stretch = applying.stretch_from(job, first, source.rows, model.columns, False)
            applying.take_residuals(job, stretch, totals)
            if gradient:
                applying.add_gradient(job, stretch, products)
            first += int(cuda.gridDim.y) * cut.layout.rows

        thread, writers = thread_in_block(), min(cut.layout.rows, ROW_THREADS)
        if thread < writers:
            for word in range(words):
                out = advance(
                    squares, ((split * writers + thread) * words + word) * (model.targets + 1)
                )
                for target in range(shape.targets):
                    out[job.first_target + target] = totals[word * per_word + target]
                if job.first_target == 0:
                    out[model.targets] = totals[word * per_word + shape.targets]

    return residual


def sum_residuals(
    feed: Feed, model: Parameters, shape: RowShape, gradient: bool, room: Memory | None = None
) -> ResidualSums:
    """Queue a pass. Any `room` gets all words of the squares, and then those of the products."""
    gpu, cut, residual = feed.gpu, applying.cut_of(feed, shape), residual_kernel(shape)
    jobs, cells = model.targets // shape.targets, model.targets * (feed.rows.x.shape[1] + 1)
    squares = Totals(feed.queue, model.targets + 1, shape.is_extended, room)
    room = room and room.after(8 * squares.words * (model.targets + 1))
    products = Totals(feed.queue, cells, shape.is_extended, room) if gradient else None
    square_parts = min(cut.layout.rows, ROW_THREADS) * squares.words
    product_parts = cut.layout.lanes * squares.words * gradient
    split_bytes = 8 * (square_parts * (model.targets + 1) + product_parts * cells)
    for _, source in feed.blocks():
        panels = -(-source.rows // cut.layout.rows)
        splits = tuning.splits_for(jobs, panels, residual.capacity(gpu), split_bytes)
        squared = squares.new_parts(splits * square_parts)
        multiplied = products.new_parts(splits * product_parts) if products else None
        residual.launch(
            feed.queue, (jobs, splits), source, cut, model, squared, gradient, multiplied or 0
        )
        squares.add(squared)
        if products and multiplied:
            products.add(multiplied)
    return ResidualSums(products, squares)
