"""Notes for what `vmap` refuses."""

from types import FrameType

import torch
from torch import Tensor

from shapebook.debug.calls import Call
from shapebook.debug.notes.note import Note, lined_up, operand_labels

_ONE_RUN = "vmap runs the function once for the whole batch"
_REFUSALS = {
    "control flow": (
        f"{_ONE_RUN}, so Python cannot take a different branch for each example.",
        "compute both branches and choose with `torch.where`.",
    ),
    ".item()": (
        f"{_ONE_RUN}, so there is no single number to give to Python.",
        "keep the value as a tensor, and index with `gather` or `index_select`.",
    ),
    "inplace arithmetic": (
        "The target was made without vmap's hidden batch axis, so batched values do not fit in it.",
        "make it from a mapped tensor, with `torch.zeros_like(x)` or `x.new_zeros(...)`, or build "
        "the result with `torch.stack`.",
    ),
    "random": (
        f"{_ONE_RUN}, so it must be told whether examples share their random numbers.",
        'pass `randomness="different"` or `randomness="same"` to vmap.',
    ),
    "dynamic shape": (
        "This result's shape depends on the values, so it could differ between examples.",
        "keep the shape fixed, and blank unwanted entries with `torch.where`.",
    ),
}


def _example_shapes(call: Call) -> list[str]:
    is_batched = torch._C._functorch.is_batchedtensor
    rows = [
        (f"{label}, {'for each example' if is_batched(tensor) else 'not mapped'}", facts.shape)
        for label, tensor, facts in zip(
            operand_labels(len(call.tensors)), call.tensors, call.operands, strict=False
        )
    ]
    return lined_up(rows) if rows else []


def refusal(call: Call, message: str) -> Note | None:
    found = (text for clue, text in _REFUSALS.items() if "vmap" in message and clue in message)
    text = next(found, None)
    return None if text is None else Note(_example_shapes(call), *text, 5)


def under_vmap(call: Call, note: Note) -> Note:
    """Say that the shapes in a note are those of one example."""
    if not any(map(torch._C._functorch.is_batchedtensor, call.tensors)):
        return note
    reminder = "Under vmap, a mapped tensor's shape is that of one example: check `in_dims`."
    return note._replace(problem=f"{note.problem} {reminder}")


def bad_arguments(frames: list[FrameType], message: str) -> Note | None:
    """A note for an error that vmap raised before or after it called the function."""
    calls = [frame.f_locals for frame in frames if frame.f_code.co_name == "vmap_impl"]
    if not calls or not message.startswith("vmap"):
        return None
    args, dims = calls[-1]["args"], calls[-1]["in_dims"]
    dims = dims if isinstance(dims, tuple) and len(dims) == len(args) else (dims,) * len(args)
    rows = []
    for i, (arg, dim) in enumerate(zip(args, dims, strict=True)):
        if isinstance(arg, Tensor):
            is_axis = isinstance(dim, int) and -arg.ndim <= dim < arg.ndim
            rows.append((f"argument {i}", tuple(arg.shape), dim if is_axis else None))
    if "no inputs" in message:
        return Note([], "vmap maps positional arguments only.", "pass the batch by position.", 5)
    if "same size" in message:
        problem = "The mapped axes, marked here, must all have one size."
    elif "in_dim" in message:
        problem = (
            "`in_dims` needs one entry for each positional argument: one of its axes, or None."
        )
    elif "out_dim" in message:
        problem = "`out_dims` needs one entry for each tensor that the function returns."
        return Note([], problem, "return tensors only, and give each an axis for the batch.", 5)
    else:
        return None
    fix = "set `in_dims` to None for each argument that the examples share, as in `(0, None)`."
    return Note(lined_up(rows) if rows else [], problem, fix, 5)
