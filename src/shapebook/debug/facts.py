"""What is known about how each tensor was made. Nothing here holds a tensor alive."""

import weakref
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from shapebook.debug.axes import Axes, fresh
from shapebook.debug.findings import Finding, Shape, Step

Marks = Literal["tokens", "padding"]


@dataclass(slots=True)
class Reduction:
    """A reduction that dropped axes."""

    step: Step
    dims: tuple[int, ...]
    is_product: bool  # it finished a matrix-vector product written as a broadcast
    lifted: bool = False  # the program also gave the result its axis back
    finding: Finding | None = None


@dataclass(slots=True)
class Copy:
    """A copy made by an operation that often returns a view."""

    step: Step
    source: weakref.ref[Tensor]
    lost_write: Finding | None = None


@dataclass(slots=True)
class Facts:
    shape: Shape
    axes: Axes
    made: Step | None = None  # None for a tensor made before the block
    origin: object = None  # equal for tensors that hold the same values in the same order

    # How the values were made.
    is_range: bool = False  # from arange or linspace and constants alone
    is_given: bool = False  # no layer or product went into it, so it may be a mask
    is_triangle: bool = False  # from tril or triu, or hidden by a causal mask
    marks: Marks | None = None  # what the True or non-zero entries of a mask stand for
    reduction: Reduction | None = None
    stage: Literal["weights", "attended"] | None = None  # after softmax; after weights @ values
    is_scores: bool = False  # a product of two activations, perhaps scaled
    masked: Step | None = None
    spread: bool = False  # a lower-rank operand was just broadcast into it
    column: object = None  # the origin of a column that was broadcast into it

    # How the memory was laid out.
    expanded: Step | None = None
    copy: Copy | None = None
    reordered: Step | None = None
    is_skewed: bool = False  # one entry was added or dropped, so that a reshape shifts each row

    # The operations to name if a later one finds an axis missing, or a batch of another size.
    squeezed: Step | None = None
    rebatched: Step | None = None

    # Findings that wait for the program's next move.
    if_totalled: Finding | None = None
    if_softmaxed: Finding | None = None
    if_applied: Finding | None = None

    # Findings already reported, which the program's next move may take back.
    provisional: Finding | None = None
    unless_table: Finding | None = None


class Memory:
    """The facts of every living tensor that the block has met."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Tensor], Facts]] = {}

    def __getitem__(self, tensor: Tensor) -> Facts:
        entry = self._known.get(id(tensor))
        shape = tuple(tensor.shape)
        if entry is not None and entry[1].shape == shape:
            return entry[1]
        facts = self[tensor] = Facts(shape, fresh(shape), origin=object(), is_given=True)
        return facts

    def __setitem__(self, tensor: Tensor, facts: Facts) -> None:
        key, known = id(tensor), self._known
        known[key] = weakref.ref(tensor, lambda _: known.pop(key, None)), facts

    def clear(self) -> None:
        self._known.clear()
