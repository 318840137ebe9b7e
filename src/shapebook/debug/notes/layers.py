"""Notes for losses, attention and other layers."""

import re
from types import FrameType

import torch

from shapebook.debug.calls import Call, names
from shapebook.debug.facts import Facts
from shapebook.debug.findings import Shape
from shapebook.debug.notes.broadcasting import broadcast_note
from shapebook.debug.notes.note import Note, clash, explains, lined_up


@explains({"cross_entropy", "nll_loss"})
def targets_do_not_fit(call: Call, message: str) -> Note | None:
    logits, target = (facts.shape for facts in call.operands[:2])
    classes = min(1, len(logits) - 1)
    wanted = logits[:classes] + logits[classes + 1 :]
    rows = lined_up([("logits", logits, classes), ("target", target)])
    problem = f"`{call.name}` takes axis {classes} for the classes, so targets must be {wanted}."
    if target == wanted or (target == logits and call.tensors[1].is_floating_point()):
        if "out of bounds" in message:
            problem = (
                f"Axis {classes} holds the classes, so ids run from 0 to {logits[classes] - 1}."
            )
            return Note(rows, problem, "give the last layer one output for each class.", 9)
        if call.tensors[1].dtype != torch.int64 and target == wanted:
            problem = f"Class ids must be `torch.int64`, and these are `{call.tensors[1].dtype}`."
            return Note(rows, problem, "pass `target.long()`.", 9)
        return None
    step = call.source.rebatched
    if step and step.before[:1] == target[:1] != logits[:1] == step.after[:1] and len(target) == 1:
        fix = "keep the batch axis as it is: `flatten(1)` merges all the others."
        return Note(rows, problem, fix, 9, step)
    if target == logits[:-1]:
        fix = "pass `logits.flatten(0, -2)` and `target.flatten()`, or `logits.movedim(-1, 1)`."
    elif target == logits:
        fix = "pass class ids, `target.argmax(1)`, or probabilities as floats."
    elif tuple(size for size in target if size != 1) == wanted:
        fix = f"drop the target's size-1 axis with `squeeze({target.index(1)})`."
    else:
        fix = "make one target for each row of logits: shift and flatten both in the same way."
    return Note(rows, problem, fix, 9)


@explains({"binary_cross_entropy", "binary_cross_entropy_with_logits"})
def binary_targets_do_not_fit(call: Call, message: str) -> Note | None:
    given, target = (facts.shape for facts in call.operands[:2])
    if given == target:
        return None
    rows = lined_up([("input", given), ("target", target)])
    fix = "give both the same shape, for example with `squeeze(-1)` on the column."
    return Note(rows, f"`{call.name}` does not broadcast.", fix, 3)


def _attention_rows(call: Call, axes: tuple[int | None, int | None, int | None]) -> list[str]:
    labelled = zip(("query", "key", "value"), call.operands, axes, strict=False)
    return lined_up([(label, facts.shape, axis) for label, facts, axis in labelled])


@explains({"sdpa"})
def attention_inputs_differ(call: Call, message: str) -> Note | None:
    query, key, value = (facts.shape for facts in call.operands[:3])
    fix = "give all three the layout (batch, heads, length, d_head)."
    if min(len(query), len(key), len(value)) < 2:
        return Note(_attention_rows(call, (None,) * 3), "Each needs at least 2 axes.", fix, 6)
    if query[-1] != key[-1]:
        problem = f"Queries and keys must agree on axis -1, and have {query[-1]} and {key[-1]}."
        return Note(_attention_rows(call, (-1, -1, None)), problem, fix, 6)
    if key[-2] != value[-2]:
        problem = f"Axis -2 must hold one value for each key, and has {value[-2]} for {key[-2]}."
        return Note(_attention_rows(call, (None, -2, -2)), problem, fix, 6)
    found = clash([query[:-2], key[:-2], value[:-2]])
    if found is None or call.kwargs.get("enable_gqa"):
        return None
    axis = found[0] - 2
    if axis == -3 and len(query) == len(key) == 4 and query[1] % key[1] == 0:
        fix += " With fewer key heads than query heads, pass `enable_gqa=True`."
    problem = f"The axes before the last two must broadcast, and differ at axis {axis}."
    return Note(_attention_rows(call, (None, None, axis)), problem, fix, 6)


@explains({"sdpa"})
def attention_mask_does_not_fit(call: Call, message: str) -> Note | None:
    mask = call.arg(3, "attn_mask")
    if mask is None:
        return None
    scores: Shape = (*call.source.shape[:-1], call.operands[1].shape[-2])
    if note := broadcast_note(["scores", "mask"], [Facts(scores, ()), call.memory[mask]]):
        return note._replace(chapter=7)
    rows = lined_up([("scores", scores), ("mask", tuple(mask.shape))])
    if torch.broadcast_shapes(scores, mask.shape) != scores:
        problem = "The mask must broadcast to the scores without making them larger."
        return Note(rows, problem, "drop the mask's extra axes, or split the heads first.", 7)
    if "dtype" in message and mask.dtype != torch.bool:
        return Note(rows, f"The mask is `{mask.dtype}`.", "pass `mask.bool()`; True attends.", 7)
    return None


@explains({"mha"})
def multi_head_inputs_differ(call: Call, message: str) -> Note | None:
    query, key, value = (facts.shape for facts in call.operands[:3])
    d_model, heads = call.args[3:5]
    order = "These are in the module's inner order, (length, batch, d_model)."
    batch_first = " If your input is (batch, length, d_model), build it with `batch_first=True`."
    if call.source.made is not None and call.source.made.name == "transpose":
        batch_first = ""  # the module, or the reader, has swapped the axes already
    if not len(query) == len(key) == len(value) or len(query) not in (2, 3):
        problem = "The query, key and value need 3 axes each, or 2 each without a batch."
        return Note(_attention_rows(call, (None,) * 3), problem, "pass them with heads unsplit.", 6)
    if query[-1] != d_model:
        problem = f"The module was built for {d_model} features on the last axis. {order}"
        fix = "put the features last." if d_model in query else f"build it for {query[-1]}."
        return Note(_attention_rows(call, (-1, None, None)), problem, fix, 6)
    if query[1:-1] != key[1:-1] or key[:-1] != value[:-1]:
        axis = 1 if query[1:-1] != key[1:-1] or key[0] == value[0] else 0
        problem = f"All three need one batch size, and each key needs one value. {order}"
        fix = f"make axis {axis} agree.{batch_first}"
        return Note(_attention_rows(call, (None, axis, axis)), problem, fix, 6)
    batch, pair = query[1:-1], (query[0], key[0])
    allowed = {
        "key_padding_mask": [(*batch, key[0])],
        "attn_mask": [pair, (heads * (batch[0] if batch else 1), *pair)],
    }
    for keyword, shapes in allowed.items():
        mask = call.kwargs.get(keyword)
        if mask is not None and tuple(mask.shape) not in shapes:
            found = clash([shapes[0], tuple(mask.shape)])
            given = (keyword, tuple(mask.shape), found[0] if found else None)
            problem = (
                f"The module sees a batch of {batch[0] if batch else 1} with {query[0]} queries "
                f"and {key[0]} keys. It takes `key_padding_mask` as (batch, key), and `attn_mask` "
                "as (query, key) or (batch * heads, query, key). Neither broadcasts."
            )
            fix = f"give `{keyword}` the shape {' or '.join(map(str, shapes))}."
            if keyword == "attn_mask" and mask.shape == (*batch, *pair):
                fix += f" `repeat_interleave({heads}, dim=0)` copies a mask to each head."
            else:
                fix += batch_first
            return Note(lined_up([("needed", shapes[0]), given]), problem, fix, 7)
    return None


def uneven_heads(frame: FrameType, message: str) -> Note | None:
    """A note for the check that `nn.MultiheadAttention` makes as it is built."""
    if "embed_dim must be divisible" not in message:
        return None
    d_model, heads = frame.f_locals["embed_dim"], frame.f_locals["num_heads"]
    problem = (
        f"Each head takes an equal share of the features, and {heads} do not go into {d_model}."
    )
    return Note([], problem, "choose a number of heads that divides d_model.", 6)


@explains(names("masked_fill where fill full full_like setitem"))
def fill_value_overflows(call: Call, message: str) -> Note | None:
    floats = [tensor for tensor in call.tensors if tensor.is_floating_point()]
    if "without overflow" not in message or not floats:
        return None
    dtype = floats[0].dtype
    problem = (
        f"The fill value does not fit in `{dtype}`, whose lowest is {torch.finfo(dtype).min:g}."
    )
    fix = "fill with `torch.finfo(scores.dtype).min`, or with `-torch.inf`."
    return Note(lined_up([("scores", tuple(floats[0].shape))]), problem, fix, 7)


@explains(names("conv1d conv2d conv3d layer_norm batch_norm group_norm"))
def layer_reads_another_axis(call: Call, message: str) -> Note | None:
    if not re.search(r"channels|normalized_shape|elements not|[Ee]xpected \dD", message):
        return None
    axis = -1 if call.name == "layer_norm" else min(1, len(call.source.shape) - 1)
    layout = "the last axis" if axis == -1 else "axis 1, after the batch,"
    problem = f"`{call.name}` takes {layout} for the features."
    fix = "add a missing axis with `unsqueeze`, or move the features there with `movedim`."
    return Note(lined_up([("input", call.source.shape, axis)]), problem, fix, 3)
