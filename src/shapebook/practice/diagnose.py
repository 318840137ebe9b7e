"""Putting a fault into words: what was seen, and a guess at why when no known mistake fits."""

import itertools
import re
from typing import Any

import torch
from torch import Tensor

from shapebook.practice.outcome import Fault, agree


def describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return "a nested tensor" if value.is_nested else f"a tensor of shape {tuple(value.shape)}"
    if value is None or value is ...:
        return "`None`" if value is None else "`...`"
    if isinstance(value, list | tuple | dict):
        return f"a {type(value).__name__} of length {len(value)}"
    return f"a value of type `{type(value).__name__}`"


def brief(value: Any) -> str:
    try:
        text = repr(tuple(value) if isinstance(value, torch.Size) else value)
    except Exception:  # the reader's own class, with a broken __repr__
        text = type(value).__name__
    return text if len(text) <= 200 else f"{text[:200]}…"


def observation(fault: Fault) -> str:
    """What is wrong, as a plain fact."""
    yours, right, place = fault.yours, fault.right, fault.place
    subject = place[0].upper() + place[1:]
    match fault.aspect:
        case "error":
            return f"{type(yours).__name__}: {str(yours).strip()[:600]}".removesuffix(": ")
        case "type":
            return f"{subject} is {describe(yours)}; it should be {describe(right)}."
        case "shape":
            return f"{subject} has shape {tuple(yours.shape)}; it should be {tuple(right.shape)}."
        case "dtype" | "device":
            a, b = getattr(yours, fault.aspect), getattr(right, fault.aspect)
            return f"{subject} has the right shape, but its {fault.aspect} is `{a}`, not `{b}`."
        case "values" if isinstance(right, Tensor):
            return f"{subject} has the right shape, but the wrong values."
        case "values":
            return f"{subject} is `{brief(yours)}`; it should be `{brief(right)}`."
        case "changed":
            return f"Your result is right, but the call leaves the wrong contents in {place}."
        case "copy":
            return "The values are right, but your result is a copy, and a view was asked for."
        case "view":
            return "The values are right, but your result shares its storage with the input."


def guess(fault: Fault, strided: bool, tolerance: float) -> str:
    """The likely mistake. `strided` says that only non-contiguous inputs fail."""
    yours, right = fault.yours, fault.right
    if strided and fault.aspect in ("error", "values"):
        return (
            "It works until an input is not contiguous, so it assumes an order in memory: "
            "`view` and `as_strided` depend on the strides, and `reshape` does not."
        )
    match fault.aspect:
        case "error":
            return _about_error(yours)
        case "type" if yours is None:
            return "A function with no `return` gives `None`: return your result."
        case "type" if isinstance(yours, tuple) and hasattr(yours, "indices"):
            return "`max`, `sort` and `topk` along an axis return a pair: `.values` and `.indices`."
        case "type" if isinstance(right, Tensor):
            return "Stay in PyTorch: `.item()`, `.tolist()` and `.numpy()` all leave it."
        case "type" if isinstance(yours, Tensor) and isinstance(right, bool | int | float):
            return "`.item()` turns a tensor of one element into a Python value."
        case "type":
            return "Return exactly what the exercise lists, in its order."
        case "shape":
            return _about_shape(tuple(yours.shape), tuple(right.shape))
        case "dtype" if right.dtype == torch.bool:
            return (
                "The answer is boolean, and `ones`, `zeros` and arithmetic make numbers: "
                "compare, use `&` and `~`, or give `dtype=torch.bool`."
            )
        case "dtype":
            return (
                "Look for a cast, a `/` between integers, or a new tensor made without `dtype=`: "
                "`zeros` and `ones` make floats, and `arange` makes integers."
            )
        case "device":
            return "Make new tensors where the input is, with `device=x.device`."
        case "values" if isinstance(right, Tensor):
            return _about_values(yours.detach().cpu().to_dense(), right.detach().cpu(), tolerance)
        case "values":
            return "Work this input through by hand, and see at which step your code departs."
        case "changed":
            return (
                "`+=`, `x[...] = ...` and methods that end in `_` write into the caller's tensor, "
                "even through a view. `x = x + y` makes a new one."
            )
        case "copy":
            return (
                "Arithmetic, `repeat`, `cat`, `clone` and index tensors always copy; `reshape` "
                "and `contiguous` sometimes do. Slices, `view`, `permute` and `expand` never do."
            )
        case "view":
            return "A write to it would change the input too. `clone` always makes a copy."


def _about_error(error: BaseException) -> str:
    text = str(error)
    if isinstance(error, NameError):
        return "A name is misspelt, or comes from a cell that has not been run."
    for pattern, sentence in _ERRORS.items():
        if re.search(pattern, text):
            return sentence
    return "Run your function on this input, and print the shapes just before that line."


_ERRORS = {
    "must match the (size|existing)|broadcast": (
        "Two shapes do not broadcast. Line them up from the right: one may need an axis of size 1."
    ),
    "view size is not compatible": "These strides allow no such view. `reshape` copies if it must.",
    "is invalid for input of size": "The new shape must hold exactly as many elements as the old.",
    "cannot be multiplied|size mismatch|batch2 tensor": (
        "A product needs the last axis of its left side to match the rows of its right side."
    ),
    "Dimension out of range|too many indices": (
        "The tensor has fewer axes than that line expects. A reduction or `squeeze` may have "
        "removed one."
    ),
    "out of (bounds|range)": "An index is too large for its axis: it may be on the wrong axis.",
    "Boolean value of Tensor": (
        "`if`, `and`, `or` and a chain such as `a < x < b` need one value: use `where`, `&` or `|`."
    ),
    "with a bool tensor is not supported": "Booleans cannot be subtracted. `~mask` inverts a mask.",
    "same size in the mapped dimension": (
        "`vmap` takes every argument apart along axis 0, unless `in_dims` has `None` for it."
    ),
    "tuple indices must be|torch.return_types": (
        "A tuple is used as a tensor. `max`, `sort` and `topk` along an axis return a pair: "
        "take `.values` or `.indices`."
    ),
    "tuple of ints.*float": "A size must be a whole number, and `/` gives a float: use `//`.",
    "tuple of ints, not int": "A tuple of one item needs a comma: `(n,)`, for `(n)` is just `n`.",
    r"^(cat|stack)\(\) (takes|received)|must be tuple of Tensors": (
        "`cat` and `stack` take their tensors in one list, as in `torch.cat([a, b], dim=0)`."
    ),
    "positional argument": (
        "A function got the wrong number of arguments. Keep the starter's parameters."
    ),
}


def _about_shape(yours: tuple[int, ...], right: tuple[int, ...]) -> str:
    if [n for n in yours if n != 1] == [n for n in right if n != 1] and len(yours) != len(right):
        if len(yours) > len(right):
            return (
                "An axis of size 1 is left over, as `keepdim=True`, `None` or a slice leaves one."
            )
        return (
            "An axis of size 1 is missing. A bare `squeeze()`, an integer index and a reduction "
            "without `keepdim=True` all drop one."
        )
    if sorted(yours) == sorted(right):
        return "The axes have the right sizes in the wrong order: a transpose is missing or extra."
    if len(yours) > len(right):
        return "There are too many axes: one was not reduced, or two shapes broadcast to a table."
    if len(yours) < len(right):
        return "There are too few axes: a reduction without `dim`, or a merge, took too many."
    axis = next(i for i, (a, b) in enumerate(zip(yours, right, strict=True)) if a != b)
    return f"Axis {axis} has size {yours[axis]}, not {right[axis]}: check which axis you worked on."


def _about_values(yours: Tensor, right: Tensor, tolerance: float) -> str:
    def equal(a: Tensor, b: Tensor) -> bool:
        return a.shape == b.shape and bool(agree(a, b, tolerance).all())

    if right.dtype == torch.bool and equal(~yours, right):
        return "Every element is inverted. In this book True means “may attend”."
    if (yours.isnan() & ~right.isnan()).any():
        return "NaN comes from 0 / 0, inf − inf, a negative root, or a softmax over only −inf."
    for a, b in itertools.combinations(range(right.ndim), 2):
        if equal(yours.transpose(a, b), right):
            return f"Axes {a} and {b} are swapped, which their equal sizes hide."
    yours, right = yours.double(), right.double()
    if equal(yours.flatten().sort().values, right.flatten().sort().values):
        return (
            "The right elements are in the wrong places. `view` and `reshape` never move an axis; "
            "`transpose` and `permute` do."
        )
    if equal(-yours, right):
        return "Every sign is flipped: a subtraction is the wrong way round."
    ratio = (yours / right)[right != 0]
    if len(ratio) > 1 and ratio[0] != 0 and equal(ratio, ratio[:1].expand_as(ratio)):
        return f"Every element is off by one factor ({ratio[0]:.3g}): check a scale, sum or mean."
    return "Follow one marked element by hand. A reduction or a broadcast may be on the wrong axis."
