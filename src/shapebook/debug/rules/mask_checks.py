"""What can be wrong with one mask, whichever operation applies it.

Each check takes a `MaskUse` and returns a `Finding` or None.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from shapebook.debug import places
from shapebook.debug.axes import Axes, misplaced, role, same
from shapebook.debug.calls import Call
from shapebook.debug.facts import Facts
from shapebook.debug.findings import Finding, Shape
from shapebook.debug.tracking import has_values

_NAMES_TOKENS = re.compile(r"keep|valid|real|(^|_)(non?|not)_?pad|attention_mask")
_NAMES_PADDING = re.compile(r"pad|ignore|blocked")
_NAMES_LENGTHS = re.compile(r"(seq_?|valid_|src_|tgt_|source_|target_|input_)?len(gth)?s")


class MaskUse(NamedTuple):
    """A mask meeting scores whose last two axes are the queries and the keys."""

    call: Call
    facts: Facts
    hidden: Tensor  # True where the mask hides a key, in the mask's own shape
    marked_is_hidden: bool  # whether True, or non-zero, means "hide" in this operation
    convention: str  # a sentence that says so
    scores_shape: Shape
    scores_axes: Axes


def triangle(like: Tensor) -> Tensor:
    """The keys that a causal mask hides, with the queries as the last positions."""
    queries, keys = like.shape[-2:]
    ones = torch.ones(queries, keys, dtype=torch.bool, device=like.device)
    return ones.triu(keys - queries + 1)


def always_hidden(hidden: Tensor) -> Tensor | None:
    """The (query, key) pairs that are hidden in every example and head."""
    if hidden.ndim < 2 or not 1 < hidden.shape[-2] <= hidden.shape[-1]:
        return None
    return hidden.reshape(-1, *hidden.shape[-2:]).all(0)


def is_causal(hidden: Tensor) -> bool:
    pattern = always_hidden(hidden)
    return pattern is not None and bool((pattern >= triangle(pattern)).all())


def is_right_padding(hidden: Tensor) -> bool:
    """Whether each row shows its first key and hides only a run at its end."""
    is_sorted = (hidden[..., :-1] <= hidden[..., 1:]).all()
    return bool(is_sorted and hidden.any() and not hidden[..., 0].any())


def sees_only_the_future(use: MaskUse) -> Finding | None:
    pattern = always_hidden(use.hidden)
    if pattern is None:
        return None
    future = triangle(pattern)
    if pattern.equal(~future):
        fault, fix = "only the future", "invert the mask, with `~mask` or `mask == 0`."
    elif pattern.shape[0] == pattern.shape[1] and pattern.equal(future.T):
        fault, fix = "itself and the future, but not the past", "swap `tril` and `triu`."
    else:
        return None
    problem = f"The {use.facts.shape} mask lets each query see {fault}. {use.convention}"
    return use.call.finding("mask-polarity", problem, fix, chapter=7)


def triangle_ignores_the_cache(use: MaskUse) -> Finding | None:
    shape, axes = use.facts.shape, use.facts.axes
    if not use.facts.is_triangle or len(shape) < 2 or use.call.in_library:
        return None
    queries, keys = shape[-2:]
    if queries >= keys or use.scores_shape[-2] != queries:
        return None
    if role(axes[-2]) == "slice" != role(axes[-1]):
        return None  # the first rows of the mask for a preallocated cache
    if not (use.hidden == torch.ones_like(use.hidden).triu(1)).all():
        return None
    return use.call.finding(
        "is-causal",
        f"The {shape} causal mask starts at the first key, so the first query sees 1 key where, "
        f"after a cache, it should see {keys - queries + 1}.",
        f"show `tril({keys - queries})`, or take the last rows of a square mask.",
        chapter=7,
    )


def _agrees(name: str, variable: Tensor, shown: Tensor) -> bool | None:
    """Whether a variable takes the shown keys for the real tokens, the hidden ones, or neither."""
    if _NAMES_LENGTHS.fullmatch(name):
        said, readings = variable, (shown.sum(-1), (~shown).sum(-1))
    elif _NAMES_TOKENS.search(name):
        said, readings = variable == 1, (shown, ~shown)
    elif _NAMES_PADDING.search(name):
        said, readings = variable == 1, (~shown, shown)
    else:
        return None
    matches = [said.flatten().tolist() == reading.flatten().tolist() for reading in readings]
    return matches[0] if any(matches) else None


def _variables_contradict(use: MaskUse) -> bool:
    """With every example padded, only names such as `keep` tell an inverse from left padding."""
    rows = torch.atleast_2d(~use.hidden)
    rows = rows.reshape(len(rows), -1, rows.shape[-1])
    shown = rows[:, 0]
    if not (rows == rows[:, :1]).all() or not is_right_padding(shown):
        return False
    variables = places.tensor_variables(places.reader(use.call.frame, use.call.home))
    verdicts = {
        _agrees(name.lower(), variable, shown)
        for name, variable in variables.items()
        if variable.numel() in (len(shown), shown.numel()) and has_values(variable)
    }
    return verdicts - {None} == {False}


def sees_only_the_padding(use: MaskUse) -> Finding | None:
    if use.facts.marks is not None:
        is_inverted = (use.facts.marks == "tokens") == use.marked_is_hidden
    else:  # the longest example has no padding, so the inverse of its mask hides everything
        is_keys = use.hidden.ndim == 1 or use.hidden.shape[-2] == 1
        is_inverted = is_keys and is_right_padding(~use.hidden) and bool(use.hidden.all(-1).any())
        is_inverted = is_inverted or _variables_contradict(use)
    if not is_inverted:
        return None
    return use.call.finding(
        "mask-polarity",
        f"The {use.facts.shape} mask hides the real tokens and shows the padding. {use.convention}",
        "invert the mask, with `~mask` or `mask == 0`.",
        chapter=7,
    )


def queries_on_the_heads_axis(use: MaskUse) -> Finding | None:
    shape = use.facts.shape
    if len(shape) < 3 or shape[-2] != 1 or not 1 < shape[-3] == shape[-1]:
        return None
    if len(use.scores_shape) < 4 and not use.facts.is_triangle:
        return None  # it may be the padding of examples of lengths 1, 2, 3 and so on
    if not is_causal(use.hidden.squeeze(-2)):
        return None
    return use.call.finding(
        "mask-axis",
        f"A causal mask of shape {shape} meets scores of shape {use.scores_shape}. Its rows land "
        "on the axis before the queries, so all queries share a row and the future leaks.",
        "keep the queries and keys as the last two axes. A (query, key) mask needs no `unsqueeze`.",
        chapter=7,
    )


def _batch_lands_elsewhere(use: MaskUse) -> bool:
    shape, scores, hidden = use.facts.shape, use.scores_shape, use.hidden
    wrong = misplaced(use.facts.axes, use.scores_axes) if len(scores) > 2 else None
    if wrong is not None and wrong[2] == 0:
        return True
    if not 1 < len(shape) < len(scores) or not 1 < shape[0] == scores[0]:
        return False
    if same(use.facts.axes[0], use.scores_axes[-len(shape)]) or (hidden == hidden[0]).all():
        return False
    if len(shape) > 2:  # a mask for each head shows every key to some query; padding does not
        return len(scores) == 4 and bool(hidden.all(-2).any())
    lengths = (~hidden).sum(-1)
    grows = bool((lengths.diff() >= 0).all() and not hidden.diagonal().any())
    return is_right_padding(hidden) and not grows  # causal and prefix masks grow row by row


def batch_on_another_axis(use: MaskUse) -> Finding | None:
    if not _batch_lands_elsewhere(use):
        return None
    shape, scores = use.facts.shape, use.scores_shape
    start = next(i for i, size in enumerate(shape) if size > 1)
    right = (shape[start], *(1,) * (len(scores) - len(shape) + start), *shape[start + 1 :])
    landing = "queries" if len(shape) - start == 2 else "heads"
    fix = f"give the mask the shape {right}, with `unsqueeze(1)` or `None`."
    if use.call.name == "mha":
        fix = "pass a (batch, key) mask as `key_padding_mask`."
    return use.call.finding(
        "mask-axis",
        f"A mask of shape {shape} meets scores of shape {scores}. Shapes line up from the right, "
        f"so its batch axis lands on the {landing}, and examples get each other's masks.",
        fix,
        chapter=7,
    )


def _is_tiled(use: MaskUse) -> bool:
    if len(use.facts.shape) != 3 or len(use.scores_axes[0]) != 2:
        return False
    (batch, heads), axis = use.scores_axes[0], use.facts.axes[0]
    if use.facts.shape[0] == 1 or min(batch.size, heads.size) == 1:
        return False
    if use.call.name != "mha" and (heads.whole is None or role(axis[:1]) != "copies"):
        return False
    tiled, right = (use.hidden.unflatten(0, (n, -1)) for n in (heads.size, batch.size))
    if not (tiled == tiled[:1]).all() or (right == right[:, :1]).all():
        return False
    return batch.size != heads.size or bool(use.hidden.all(-2).any())


def tiled_over_heads(use: MaskUse) -> Finding | None:
    if not _is_tiled(use):
        return None
    heads = use.scores_axes[0][1].size
    return use.call.finding(
        "mask-axis",
        f"Axis 0 of the scores, {use.scores_shape}, runs through the {heads} heads of one example "
        f"before the next. The {use.facts.shape} mask repeats the whole batch instead, so heads "
        "get another example's mask.",
        f"use `repeat_interleave({heads}, dim=0)` in place of `repeat`.",
        chapter=6,
    )


_CHECKS: list[Callable[[MaskUse], Finding | None]] = [
    sees_only_the_future,
    triangle_ignores_the_cache,
    sees_only_the_padding,
    queries_on_the_heads_axis,
    batch_on_another_axis,
    tiled_over_heads,
]


def first_fault(use: MaskUse) -> Finding | None:
    if use.hidden.ndim == 0 or use.hidden.numel() == 0:
        return None
    return next(filter(None, (check(use) for check in _CHECKS)), None)


def fully_masked(call: Call, empty: Tensor, scores: Shape, outcome: str) -> Finding:
    """The finding for queries that may attend to no key, which are True in `empty`."""
    count = int(empty.expand(scores[:-1]).sum())
    first = tuple(empty.expand(scores[:-1]).nonzero()[0].tolist())
    rows = f"{count} rows, the first at {first}, are" if count > 1 else f"row {first} is"
    return call.finding(
        "masked-row",
        f"In scores of shape {scores}, {rows if first else 'the only row is'} fully masked. "
        f"A query with no key to attend to gets {outcome}.",
        "mask keys and not queries, pad on the right, or let every token see itself. If whole "
        "examples are masked, check the mask's polarity.",
        chapter=7,
        earlier=call.source.masked,
    )
