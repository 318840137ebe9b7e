"""Which axis is which, when sizes alone cannot tell.

An axis is a tuple of parts, outermost first: merging `batch` and `heads` gives an axis of two
parts. Parts that an operation pairs up are joined, and count as the same from then on.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

from shapebook.debug.findings import Shape, Step

Role = Literal[
    "inserted",  # a size-1 axis that the program asked for, by None, unsqueeze or view
    "kept",  # a size-1 axis left by keepdim=True
    "features",  # the outputs of a linear layer or an embedding
    "range",  # made by arange or linspace
    "slice",  # the first n entries of a longer axis
    "copies",  # made by repeat or expand
]
_serials = itertools.count()


class Part:
    __slots__ = (
        "causal",
        "joined",
        "positions",
        "role",
        "serial",
        "size",
        "step",
        "tokens",
        "whole",
    )

    def __init__(self, size: int, role: Role | None = None, step: Step | None = None) -> None:
        self.size = size
        self.role = role
        self.step = step
        self.serial = next(_serials)
        self.joined: Part | None = None
        self.whole: object = None  # shared by the parts that one part was split into
        self.positions = False  # it is padded, or a table of positions was added along it
        self.causal = False  # causal attention ran along it
        self.tokens: object = None  # the origin of the ids that were embedded along it

    @property
    def root(self) -> "Part":
        part = self
        while part.joined is not None:
            part = part.joined
        return part


Axis = tuple[Part, ...]
Axes = tuple[Axis, ...]


def fresh(shape: Sequence[int]) -> Axes:
    return tuple([(Part(size),) for size in shape])


def role(axis: Axis) -> Role | None:
    return axis[0].role if len(axis) == 1 else None


def same(one: Axis, other: Axis) -> bool:
    return len(one) == len(other) and all(a.root is b.root for a, b in zip(one, other, strict=True))


def join(one: Axis, other: Axis) -> None:
    """Record that two axes were paired. New parts point at old ones, so a loop builds no chain."""
    if one is other or len(one) != len(other):
        return
    for a, b in zip(one, other, strict=True):
        old, new = a.root, b.root
        if old is not new and old.size == new.size > 1:
            if old.serial > new.serial:
                old, new = new, old
            new.joined = old


def misplaced(small: Axes, large: Axes) -> tuple[int, int, int] | None:
    """An axis of `small` that `large` also has, but not where broadcasting puts it.

    Returns its index in `small`, the index that it lands on, and the index where it belongs.
    """
    for i, axis in enumerate(small):
        lands = i + len(large) - len(small)
        if lands >= 0 and parts((axis,)) and not same(axis, large[lands]):
            for belongs, other in enumerate(large):
                if same(axis, other):
                    return i, lands, belongs
    return None


def parts(axes: Axes) -> list[Part]:
    return [part for axis in axes for part in axis if part.size != 1]


def regroup(axes: Axes, shape: Shape, step: Step | None = None) -> Axes | None:
    """The axes after a reshape, or None if no splitting and merging of parts gives `shape`."""
    waiting = parts(axes)[::-1]
    result = []
    for size in shape:
        axis = [Part(1, "inserted", step)] if size == 1 else []
        while size > 1:
            part = waiting.pop()
            if part.size % size == 0 and part.size != size:
                part, rest = Part(size), _remainder(part, size)
                part.whole = rest.whole
                waiting.append(rest)
            elif size % part.size:
                return None
            axis.append(part)
            size //= part.size
        result.append(tuple(axis))
    return tuple(result)


def _remainder(part: Part, taken: int) -> Part:
    rest = Part(part.size // taken)
    rest.whole = object()
    return rest


def blocks(before: Sequence[int], after: Sequence[int]) -> Iterator[tuple[Shape, Shape]]:
    """The shortest runs of sizes that a reshape turns into each other, size-1 axes aside.

    >>> list(blocks((2, 3, 8), (6, 2, 4)))
    [((2, 3), (6,)), ((8,), (2, 4))]
    """
    olds, news = (iter([size for size in shape if size != 1]) for shape in (before, after))
    for first in olds:
        old, new, old_count, new_count = [first], [], first, 1
        while old_count != new_count:
            if old_count < new_count:
                old.append(next(olds))
                old_count *= old[-1]
            else:
                new.append(next(news))
                new_count *= new[-1]
        yield tuple(old), tuple(new)
