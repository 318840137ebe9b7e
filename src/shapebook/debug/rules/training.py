"""Losses and searches over sequences."""

import math

import torch
from torch import Tensor

from shapebook.debug.axes import parts, role
from shapebook.debug.calls import Call
from shapebook.debug.findings import Finding
from shapebook.debug.rules.registry import rule
from shapebook.debug.tracking import has_values

_LOSSES = {"cross_entropy", "nll_loss"}
_CHANCE = 1e-4  # the highest chance that random labels end in such runs, for them to be padding


@rule(_LOSSES)
def classes_on_the_last_axis(call: Call) -> Finding | None:
    logits, target = call.operands[:2]
    if len(logits.shape) < 3 or role(logits.axes[-1]) != "features":
        return None
    return call.finding(
        "class-axis",
        f"`{call.name}` takes axis 1 of {logits.shape} for the classes, but the layer that made "
        f"these logits put them last. It runs only because the targets, {target.shape}, fit both.",
        "pass `logits.flatten(0, -2)` and `target.flatten()`, or `logits.movedim(-1, 1)`.",
        chapter=9,
    )


@rule(_LOSSES)
def targets_not_shifted(call: Call) -> Finding | None:
    logits, target = call.operands[:2]
    if not any(part.causal and part.tokens == target.origin for part in parts(logits.axes)):
        return None
    return call.finding(
        "not-shifted",
        f"The targets, {target.shape}, are the very tokens that the decoder was given. A causal "
        "mask lets each position see itself, so the model can learn to copy.",
        "feed `tokens[:, :-1]` and predict `tokens[:, 1:]`.",
        chapter=9,
    )


def _padding_of(rows: Tensor, classes: int) -> tuple[int, int] | None:
    """The id that only ever fills the ends of rows, and its count, if that is no coincidence."""
    for pad in rows[:, -1].unique()[:4].tolist():
        padding = rows == pad
        count = int(padding.sum())
        if padding[:, 0].any() or (padding[:, :-1] > padding[:, 1:]).any():
            continue
        if len(rows) == 1:
            is_padding = pad == 0 and 2 * count > rows.numel()
        else:  # an end-of-sentence id closes every row at the same length, or comes once in each
            is_padding = len(padding.sum(1).unique()) > 1 and bool(padding[:, -2].any())
        if is_padding and classes > 4 and count * math.log(classes) > -math.log(_CHANCE):
            return pad, count
    return None


@rule(_LOSSES)
def loss_counts_padding(call: Call) -> Finding | None:
    logits, target = call.tensors[:2]
    if target.is_floating_point() or target.numel() < 4 or target.ndim > 2:
        return None
    if call.kwargs["reduction"] == "none" or call.in_library or not has_values(target):
        return None
    facts = call.operands[1]
    known = parts(facts.axes)
    if len(known) > 2 or (len(known) == 1 and facts.made and facts.made.name in ("cat", "getitem")):
        return None  # a picture's labels, or examples that were sorted by class
    found = _padding_of(target.reshape(-1, known[-1].size), logits.shape[1])
    weight = call.kwargs["weight"]
    if found is None or found[0] == call.kwargs["ignore_index"]:
        return None
    if weight is not None and weight[found[0]] == 0:
        return None
    return call.finding(
        "loss-padding",
        f"{found[1]} of the {target.numel()} targets, {facts.shape}, are the id {found[0]} filling "
        "the end of a sequence. The loss counts them, so easy padding dilutes it.",
        f"pass `ignore_index={found[0]}`.",
        chapter=9,
    )


@rule({"topk"})
def beams_are_identical(call: Call) -> Finding | None:
    scores, facts = call.tensors[0].detach(), call.source
    if not facts.shape or len(facts.axes[-1]) < 2 or not has_values(scores):
        return None
    vocab = facts.axes[-1][-1].size
    beams = facts.shape[-1] // vocab
    if call.out.shape[:-1] != facts.shape[:-1] or not 1 < call.out.shape[-1] <= 2 * beams:
        return None
    table = scores.reshape(-1, beams, vocab)
    if not torch.equal(table, table[:, :1].expand_as(table)) or (table == table[..., :1]).all():
        return None
    return call.finding(
        "same-beams",
        f"`topk` picks from {facts.shape}, which is {beams} identical runs of {vocab} scores. It "
        "returns copies of the same best token, so the beams stay identical.",
        "start the first beam's score at 0 and the others at `-torch.inf`.",
        chapter=10,
    )
