"""The parts of a note on an exception."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from shapebook.debug.calls import Call
from shapebook.debug.findings import Shape, Step


class Note(NamedTuple):
    shapes: list[str]
    problem: str
    fix: str
    chapter: int
    earlier: Step | None = None


Explainer = Callable[[Call, str], Note | None]
EXPLAINERS: list[tuple[Explainer, frozenset[str] | None]] = []


def explains(operations: Iterable[str] | None = None) -> Callable[[Explainer], Explainer]:
    """Try a function, which takes the call and the error's message, on these operations or all."""

    def register(function: Explainer) -> Explainer:
        EXPLAINERS.append((function, None if operations is None else frozenset(operations)))
        return function

    return register


def lined_up(rows: Sequence[tuple[str, Shape] | tuple[str, Shape, int | None]]) -> list[str]:
    """Shapes aligned from the right. A row's third item is an axis to point at.

    >>> print(*lined_up([("left", (2, 3)), ("right", (40,), -1)]), sep="\\n")
        left   (2,  3)
        right     (40,)
                   ^^
    """
    rank = max(len(row[1]) for row in rows)
    widths = [max(len(str(r[1][i])) for r in rows if len(r[1]) >= -i) for i in range(-rank, 0)]
    margin = max(len(row[0]) for row in rows) + 2
    lines = []
    for label, shape, *pointed in rows:
        own = widths[rank - len(shape) :]
        indent = margin + sum(width + 2 for width in widths[: rank - len(shape)])
        sizes = ", ".join(str(size).rjust(width) for size, width in zip(shape, own, strict=True))
        lines.append(f"    {label.ljust(indent)}({sizes}{',' if len(shape) == 1 else ''})")
        if pointed and pointed[0] is not None and shape:
            axis = pointed[0] % len(shape)
            lines.append(" " * (5 + indent + sum(w + 2 for w in own[:axis])) + "^" * own[axis])
    return lines


def clash(shapes: Sequence[Shape]) -> tuple[int, list[int]] | None:
    """The last axis, counted from the right, whose sizes cannot broadcast, and those sizes."""
    for axis in range(-1, -max(map(len, shapes), default=0) - 1, -1):
        sizes = list(dict.fromkeys(s[axis] for s in shapes if len(s) >= -axis and s[axis] != 1))
        if len(sizes) > 1:
            return axis, sizes
    return None


def operand_labels(count: int) -> list[str]:
    if count < 3:
        return ["tensor"] if count == 1 else ["left", "right"]
    return [f"operand {i}" for i in range(count)]
