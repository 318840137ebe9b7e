"""Follow one element: a function's inputs, result and storage, linked element by element."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from shapebook.draw.explore import markup
from shapebook.draw.explore.following import Following, Shown
from shapebook.draw.explore.tracing import trace

MOST_AXES, MOST_ELEMENTS, MOST_TENSORS = 4, 256, 6


def follow(
    fn: Callable[..., Any],
    *tensors: Tensor,
    axes: str | None = None,
    names: Sequence[str] | None = None,
    labels: Mapping[str, Sequence[str]] | None = None,
    heads: int | None = None,
    at: Sequence[int] | int | None = None,
    title: str | None = None,
) -> markup.Explorable:
    """Picture `fn(*tensors)` so that each element of the result shows where it came from.

    Point at, tap or tab to an element of the result. The elements that its value is computed from
    light up, with its place in storage, and a dashed outline marks the masks and indices that
    chose them. The links come from the PyTorch operations that `fn` really runs, on copies of the
    tensors. A zero or a ReLU hides no link, and a masked element has none.

    `axes` names the axes, as in `"row 1, col -> row col"`, and `labels` gives an axis its tokens.
    `names` replaces the parameter names of `fn`. `heads` colours the first tensor's last axis in
    that many parts, and every element by the part that it came from. `at` is the index that is
    lit at first, and where scripts do not run. A tensor may have 4 axes and 256 elements.

    >>> follow(lambda x: x.t()[1], torch.arange(6).view(2, 3))
    x (2, 3) = [[0, 1, 2], [3, 4, 5]]
    result (2,) is a view of x, with strides (3,) and offset 1
    result[0] = 1 comes from x[0, 1]. It is in slot 1 of the storage of x.
    result[1] = 4 comes from x[1, 1]. It is in slot 4 of the storage of x.
    """
    if not callable(fn):
        raise TypeError("follow takes the function first, then its tensors: follow(fn, x, y)")
    names = list(names or _parameters(fn, len(tensors)))
    if not tensors or len(names) != len(tensors):
        raise ValueError(f"follow got {len(tensors)} tensors and {len(names)} names for them")
    _refuse(names, tensors)
    if heads is not None and (heads < 1 or not tensors[0].ndim or tensors[0].shape[-1] % heads):
        raise ValueError(f"the last axis of {tuple(tensors[0].shape)} has no {heads} equal heads")
    run = trace(fn, tensors)
    count = len(run.results)
    result_names = ["result"] if count == 1 else [f"result {n}" for n in range(count)]
    _refuse(result_names, run.results)
    left, _, right = (axes or "").partition("->")
    inputs = _shown(names, tensors, left, labels or {})
    results = _shown(result_names, run.results, right, labels or {})
    return Following(run, inputs, results, heads, at).picture(title)


def _parameters(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(fn, "forward", fn)).parameters.values()
    except ValueError:  # a function written in C++
        return [*"abcdef", *"?" * count][:count]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] if len(names) >= count else [*"abcdef", *"?" * count][:count]


def _refuse(names: Sequence[str], tensors: Sequence[Tensor]) -> None:
    if len(tensors) > MOST_TENSORS:
        raise ValueError(f"follow shows at most {MOST_TENSORS} inputs and as many results")
    for name, tensor in zip(names, tensors, strict=True):
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"{name} is of type {type(tensor).__name__}, not a tensor: "
                "put other arguments inside the function, as in lambda x: x.sum(dim=1)"
            )
        if tensor.is_meta or tensor.is_nested or tensor.layout != torch.strided:
            raise ValueError(f"{name} must be an ordinary dense tensor with values")
        if tensor.ndim > MOST_AXES or not 0 < tensor.numel() <= MOST_ELEMENTS:
            raise ValueError(
                f"{name} has shape {tuple(tensor.shape)}; follow shows tensors of at most "
                f"{MOST_AXES} axes and 1 to {MOST_ELEMENTS} elements"
            )


def _shown(
    names: Sequence[str], tensors: Sequence[Tensor], axes: str, labels: Mapping[str, Sequence[str]]
) -> list[Shown]:
    groups = [part.split() for part in axes.split(",")] if axes.strip() else [[]] * len(tensors)
    if len(groups) != len(tensors):
        raise ValueError(f"axes {axes.strip()!r} name {len(groups)} tensors, not {len(tensors)}")
    for name, tensor, group in zip(names, tensors, groups, strict=True):
        if group and len(group) != tensor.ndim:
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but its axes are {group}")
        for axis, size in zip(group, tensor.shape, strict=False):
            if axis in labels and size not in (1, len(labels[axis])):
                raise ValueError(
                    f"{axis} has size {size} in {name}, but {len(labels[axis])} labels"
                )
    return [Shown(*three, labels) for three in zip(names, tensors, groups, strict=True)]
