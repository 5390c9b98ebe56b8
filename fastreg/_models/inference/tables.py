"""Tables for a terminal and for a notebook. Users' names stay text in both."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

_WIDTH = 100

# As in pandas, a table of more rows than this shows only some at each end.
_MOST_LINES, _LINES_AT_EACH_END = 60, 20


class TextTable(NamedTuple):
    """The first row is the header, and the first column has the names."""

    title: str
    rows: list[list[str]]
    footer: list[str]


def number(value: float, digits: int) -> str:
    """Format a number, with a dash for one that does not apply."""
    return "-" if math.isnan(value) else f"{value:.{digits}g}"


def distribution(df: float) -> str:
    """Name the distribution of an estimate over its standard error."""
    return f"Student's t with {df:,.0f} df" if df < math.inf else "the normal distribution"


def abridged(count: int, row_at: Callable[[int], list[str]]) -> list[list[str]]:
    """Return `count` rows, or if they are many the first and last, with a row of dots between."""
    if count <= _MOST_LINES:
        return list(map(row_at, range(count)))
    head, tail = (
        [row_at(start + at) for at in range(_LINES_AT_EACH_END)]
        for start in (0, count - _LINES_AT_EACH_END)
    )
    return [*head, ["..."] * len(head[0]), *tail]


def notes_on_abridging(count: int) -> list[str]:
    """Say how many rows `abridged` leaves out, if any."""
    hidden = count - 2 * _LINES_AT_EACH_END
    note = f"{hidden:,} of the {count:,} parameters are not shown. to_frame() has them all."
    return [note] * (count > _MOST_LINES)


def printable(text: str) -> str:
    """Spell out line breaks and control codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _lines(table: TextTable) -> list[str]:
    rows = [list(map(printable, row)) for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )
    # Lines break between the footer's items, and not inside one.
    items = ", ".join(item.replace(" ", "\0") for item in table.footer)
    footer = textwrap.wrap(items, _WIDTH - 2, break_on_hyphens=False)
    return [printable(table.title), *lines, *("  " + line.replace("\0", " ") for line in footer)]


def as_text(tables: Sequence[TextTable], notes: Sequence[str]) -> str:
    """Return aligned columns."""
    text = "\n\n".join("\n".join(_lines(table)) for table in tables)
    return "\n".join([text, *(textwrap.fill(printable(note), _WIDTH) for note in notes)])


def _element(tag: str, text: str) -> str:
    import html  # It loads a table of all entities, which is slow.

    return f"<{tag}>{html.escape(text)}</{tag}>"


def _table_element(table: TextTable) -> str:
    header, *rows = table.rows
    head = "".join(_element("th", cell) for cell in header)
    body = "".join(
        f"<tr>{_element('th', name)}{''.join(_element('td', cell) for cell in cells)}</tr>"
        for name, *cells in rows
    )
    parts = (
        _element("caption", table.title),
        f"<thead><tr>{head}</tr></thead>",
        f"<tbody>{body}</tbody>",
    )
    return f"<table>{''.join(parts)}</table>{_element('p', ', '.join(table.footer))}"


def as_html(tables: Sequence[TextTable], notes: Sequence[str]) -> str:
    """Return HTML. Its classes keep notebooks from reading dollar signs as mathematics."""
    parts = [*map(_table_element, tables), *(_element("p", note) for note in notes)]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
