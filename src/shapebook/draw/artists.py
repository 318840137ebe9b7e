"""The text form of a Matplotlib figure, read from the data of its artists."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.quiver import Quiver
from matplotlib.text import Annotation

from shapebook.draw.values import listed, significant
from shapebook.errors import ShapebookError

LIMIT = 50_000  # values in one artist


def _values(values: Any, log: bool = False) -> str:
    if np.size(values) > LIMIT:
        raise ShapebookError(f"an artist holds {np.size(values)} values; the limit is {LIMIT}")
    data: Any = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan).ravel()
    return " ".join(significant(data, 3, log))


def _points(axes: Axes, points: Any) -> str:
    x, y = np.ma.reshape(points, (-1, 2)).T
    xs, ys = _values(x, axes.get_xscale() == "log"), _values(y, axes.get_yscale() == "log")
    return f"x {xs}; y {ys}"


def _named(kind: str, artist: Any) -> str:
    name = str(artist.get_label() or "_")
    return kind if name.startswith("_") else f"{kind} {name!r}"


def _collection(axes: Axes, artist: Collection) -> str:
    if isinstance(artist, Quiver):
        return (
            f"{_points(axes, artist.get_offsets())}; u {_values(artist.U)}; v {_values(artist.V)}"
        )
    if isinstance(artist, PathCollection):
        where = _points(axes, artist.get_offsets())
        where += f"; size {_values(artist.get_sizes())}" * (len(artist.get_sizes()) > 1)
    else:
        corners = [path.vertices for path in artist.get_paths()]
        where = _points(axes, np.concatenate([np.empty((0, 2)), *corners]))
    return where if artist.get_array() is None else f"{where}; colour {_values(artist.get_array())}"


def _patch(axes: Axes, artist: Patch) -> str:
    if isinstance(artist, Rectangle):
        return _points(axes, artist.get_bbox().get_points())
    return _points(axes, artist.get_patch_transform().transform(artist.get_path().vertices))


def _contents(axes: Axes) -> Iterator[str]:
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        words = [tick.get_text() for tick in axis.get_ticklabels()]
        facts = [repr(axis.get_label_text())] * bool(axis.get_label_text())
        facts += [axis.get_scale()] * (axis.get_scale() != "linear")
        if any(word[:1].isalpha() or word[:1] in ("▁", "<") for word in words):
            facts.append(f"ticks {' | '.join(words)}")
        if not getattr(axes, f"get_autoscale{name}_on")():
            facts.append(f"limits {_values(axis.get_view_interval())}")
        if facts:
            yield f"{name} axis: {', '.join(facts)}"
    for line in axes.lines:
        yield f"{_named('line', line)}: {_points(axes, line.get_xydata())}"
    for collection in axes.collections:
        kind = "points" if isinstance(collection, PathCollection) else "shapes"
        yield f"{_named(kind, collection)}: {_collection(axes, collection)}"
    for patch in axes.patches:
        yield f"{_named(type(patch).__name__.lower(), patch)}: {_patch(axes, patch)}"
    for image in axes.images:
        pixels: Any = np.ma.asarray(image.get_array())
        yield f"image {pixels.shape}, scale {_values(image.get_clim())}:"
        rows = np.reshape(_values(pixels).split(), (len(pixels), -1))
        yield from (" ".join(row) for row in rows)
    for text in axes.texts:
        place = text.xy if isinstance(text, Annotation) else text.get_unitless_position()
        yield f"text {text.get_text()!r}: {_points(axes, place)}"
    if legend := axes.get_legend():
        yield f"legend: {' | '.join(text.get_text() for text in legend.get_texts())}"


def _title(axes: Axes) -> str:
    return axes.get_title() or axes.get_title("left") or axes.get_title("right")


def describe(figure: Figure) -> tuple[str, str]:
    """A figure's text form, and a description for its alt text."""
    lines = [text.get_text() for text in figure.texts]
    plots = []
    for axes in [a for parent in figure.axes for a in (parent, *parent.child_axes)]:
        if not isinstance(axes, Axes):  # a secondary axis has no data of its own
            continue
        if axes.get_label() == "<colorbar>":
            lines.append(f"colour bar {axes.get_ylabel() or axes.get_xlabel()}".rstrip())
            continue
        lines += [f"Axes {_title(axes)!r}" if _title(axes) else "Axes", *_contents(axes)]
        kinds = {
            "a heat map": axes.images,
            "a line plot": axes.lines,
            "a bar chart": axes.containers,
        }
        words = next((kind for kind, artists in kinds.items() if artists), "a plot")
        words += f" titled {_title(axes)}" * bool(_title(axes))
        if axes.get_xlabel() and axes.get_ylabel():
            words += f" of {axes.get_ylabel()} against {axes.get_xlabel()}"
        if series := axes.get_legend_handles_labels()[1]:
            words += f", showing {listed(series)}"
        plots.append(words)
    return "\n".join(lines) or "empty figure", "; ".join(plots) or "an empty figure"
