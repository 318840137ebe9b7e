"""Tensors as HTML tables. Every style is inline, since an untrusted notebook keeps no others."""

import itertools
import math
from collections.abc import Sequence
from html import escape

from torch import Tensor

from shapebook.draw import style

MONO = "font-family:ui-monospace,Menlo,Consolas,monospace"
TABLE = (
    f"border-collapse:collapse;border:0;margin:0;width:auto;table-layout:auto;{MONO};"
    f"font-size:13px;line-height:1.5;white-space:nowrap;color:{style.INK}"
)
CELL = f"border:1px solid {style.RULE};padding:4px 7px;min-width:18px;text-align:center"


def numbers(tensor: Tensor, decimals: int = 2) -> list[str]:
    """Each element as short text, in row-major order."""
    return [number(value, decimals) for value in tensor.detach().flatten().tolist()]


def number(value: complex, decimals: int = 2) -> str:
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, int):
        return str(value)
    if not isinstance(value, float):
        return f"{value:.3g}"
    if not abs(value) < 1e5:
        return f"{value:.3g}"
    # Rounding twice keeps a value such as 0.125 from going either way with its last bit.
    return f"{round(round(value, decimals + 3), decimals) + 0.0:.{decimals}f}".rstrip("0").rstrip(
        "."
    )


def nested(texts: Sequence[str], shape: Sequence[int]) -> str:
    """Row-major texts in the brackets of their shape."""
    if not shape:
        return texts[0]
    step = math.prod(shape[1:])
    rows = (nested(texts[i * step : (i + 1) * step], shape[1:]) for i in range(shape[0]))
    return f"[{', '.join(rows)}]"


def code(text: str) -> str:
    return f'<span style="{MONO};font-size:13px">{escape(text)}</span>'


def coloured(text: str, colour: str) -> str:
    return f'<span style="color:{colour}">{escape(text)}</span>'


def shape(sizes: Sequence[int], axes: Sequence[str] = ()) -> str:
    """`(2, 3)`, or `(row 2, col 3)` with each axis in its colour."""
    if not axes:
        return str(tuple(sizes))
    pairs = zip(axes, sizes, strict=True)
    parts = (
        coloured(n if a == n else f"{a} {n}", style.axis_colour(a))
        for a, m in pairs
        for n in [str(m)]
    )
    return f"({', '.join(parts)})"


def cell(text: str, css: str = "", attributes: str = "") -> str:
    fill = "" if "background" in css else f";background:{style.CELL}"
    return f'<td style="{CELL}{fill}{";" * bool(css)}{css}"{attributes}>{escape(text)}</td>'


def header(text: str, colour: str = style.MUTED, scope: str = "col") -> str:
    css = (
        f"border:0;padding:0 5px;background:{style.PAPER};color:{colour};font-weight:normal;"
        f"font-size:11px;text-align:{'right' if scope == 'row' else 'center'}"
    )
    if not text.strip():
        return f'<td style="{css}"></td>'
    return f'<th scope="{scope}" style="{css}">{escape(text)}</th>'


def table(rows: Sequence[Sequence[str]]) -> str:
    body = "".join(f'<tr style="border:0;background:none">{"".join(row)}</tr>' for row in rows)
    return f'<table style="{TABLE}">{body}</table>'


def grid(
    cells: Sequence[str],
    rows: Sequence[str] | None,
    columns: Sequence[str],
    colours: Sequence[str] = (style.MUTED, style.MUTED),
) -> str:
    """Row-major cells under their column labels, and beside their row labels if there are any."""
    width = len(columns)
    top = [header(label, colours[-1]) for label in columns]
    if rows is None:
        return table([top, cells])
    body = [
        [header(label, colours[-2], "row"), *cells[i * width : (i + 1) * width]]
        for i, label in enumerate(rows)
    ]
    return table([[header(""), *top], *body])


def grids(cells: Sequence[str], sizes: Sequence[int], axes: Sequence[str] = ()) -> str:
    """A tensor's cells: one table for its last two axes, at each index of the others."""
    if not sizes:
        return table([cells])
    colours = [style.axis_colour(axis) for axis in axes] or [style.MUTED] * len(sizes)
    labels = [[str(i) for i in range(size)] for size in sizes]
    if len(sizes) <= 2:
        return grid(cells, labels[0] if len(sizes) == 2 else None, labels[-1], colours)
    step, blocks = sizes[-2] * sizes[-1], []
    for n, index in enumerate(itertools.product(*labels[:-2])):
        named = (coloured(f"{a} {i}", c) for a, i, c in zip(axes, index, colours, strict=False))
        title = ", ".join(named) or f"[{', '.join(index)}]"
        body = grid(cells[n * step : (n + 1) * step], labels[-2], labels[-1], colours)
        blocks.append(
            "<br>"
            * (n > 0 and len(sizes) > 3 and index[-1] == "0")
            + '<div style="display:inline-block;vertical-align:top;margin:2px 12px 4px 0">'
            f'<div style="font-size:12px;color:{style.MUTED}">{title}</div>{body}</div>'
        )
    return "".join(blocks)


def panel(title: str, about: str, body: str) -> str:
    """A titled part of a picture. `title` is text; `about` and `body` are HTML."""
    return (
        '<div style="display:inline-block;vertical-align:top;margin:4px 28px 8px 0">'
        f'<div style="margin-bottom:2px"><b>{escape(title)}</b> '
        f'<span style="color:{style.MUTED};font-size:13px">{about}</span></div>{body}</div>'
    )


def scroller(label: str, body: str) -> str:
    """A box that scrolls sideways on a narrow screen, by keyboard too."""
    return (
        f'<div role="group" aria-label="{escape(label)}" tabindex="0" '
        f'style="overflow-x:auto;max-width:100%">{body}</div>'
    )
