"""Writes that reach more memory, or less, than they seem to."""

from torch import nn

from shapebook.debug.calls import COMPARISONS, ELEMENTWISE, RESHAPES, Call, names
from shapebook.debug.findings import Finding, withdraw
from shapebook.debug.rules.registry import rule
from shapebook.debug.tracking import VIEWS

_KEEP_VALUES = VIEWS | names("resize as_strided set")
_ONLY_LOOK = (VIEWS - RESHAPES) | COMPARISONS | {"equal"}


@rule(writes=True)
def write_into_expanded(call: Call) -> Finding | None:
    assert call.target is not None
    step = call.out.expanded or call.memory[call.target].expanded
    if step is None or call.name in _KEEP_VALUES:
        return None
    shape = step.after if step.name == "expand" else step.before
    return call.finding(
        "write-expanded",
        f"This writes into an expanded tensor of shape {shape}. An expanded axis has stride 0, so "
        "all its entries are the same memory, and the write shows in every one.",
        "`clone()` the expanded tensor before writing, or make it with `repeat`.",
        chapter=4,
        earlier=step if step.name == "expand" else None,
    )


@rule(writes=True)
def write_into_copy(call: Call) -> Finding | None:
    """Reported at once, and withdrawn if the program goes on to compute with the copy."""
    assert call.target is not None
    copy = call.memory[call.target].copy
    if copy is None or call.name in _KEEP_VALUES or copy.source() is None:
        return None
    step, is_assignment = copy.step, call.name == "setitem"
    if call.name in ELEMENTWISE or (call.target.requires_grad and not is_assignment):
        return None  # an activation, updated in place to save memory
    if step.name not in RESHAPES and not (is_assignment and step.place.key == call.place.key):
        return None  # indexing and `contiguous` are usually called in order to get a copy
    verb = "Indexing with a tensor or a list" if step.name == "getitem" else f"`{step.name}`"
    copy.lost_write = copy.lost_write or call.finding(
        "write-copy",
        f"{verb} had to copy the {step.before} tensor to give {step.after}, so this write changes "
        "the copy and not the original.",
        "index the original directly. To be sure of a view, call `view`, which raises an error "
        "where `reshape` would copy.",
        chapter=4,
        earlier=step,
    )
    return copy.lost_write


@rule()
def copy_was_used(call: Call) -> None:
    if call.name in _ONLY_LOOK:
        return
    for facts in call.operands[call.in_place :]:
        if facts.copy is not None:
            withdraw(facts.copy.lost_write)


@rule({"set_data"})
def data_of_another_shape(call: Call) -> Finding | None:
    old, new = call.tensors
    if not isinstance(old, nn.Parameter) or old.shape == new.shape or old.numel() != new.numel():
        return None
    return call.finding(
        "data-shape",
        f"Assigning to `.data` checks nothing: a parameter of shape {tuple(old.shape)} now has "
        f"shape {tuple(new.shape)}.",
        "use `load_state_dict`, which checks shapes. `nn.Linear` stores its weight as (out, in).",
        chapter=5,
    )
