"""Notes for matrix products, linear layers and einsum."""

import math

from shapebook.debug import equations
from shapebook.debug.calls import Call, names
from shapebook.debug.findings import listed
from shapebook.debug.notes.note import Note, clash, explains, lined_up

_RANKS = {
    "mm": (2, 2),
    "bmm": (3, 3),
    "mv": (2, 1),
    "dot": (1, 1),
    "addmm": (2, 2),
    "baddbmm": (3, 3),
}
_PRODUCTS = names("matmul rmatmul").union(_RANKS)


@explains(_RANKS)
def wrong_rank(call: Call, message: str) -> Note | None:
    left, right = (facts.shape for facts in call.operands[-2:])
    if (len(left), len(right)) == _RANKS[call.name]:
        return None
    return Note(
        lined_up([("left", left), ("right", right)]),
        f"`{call.name}` takes operands with {listed(_RANKS[call.name])} axes, whatever their "
        f"sizes. These have {len(left)} and {len(right)}.",
        "use `@`, which accepts vectors and batches, or add the missing axis with `unsqueeze`.",
        3,
    )


@explains(_PRODUCTS)
def inner_sizes_differ(call: Call, message: str) -> Note | None:
    left, right = (facts.shape for facts in call.operands[-2:])
    inner = -min(2, len(right))
    if not left or not right or left[-1] == right[inner]:
        return None
    if left[-1] == right[-1]:
        fix = "transpose the right operand: `right.transpose(-2, -1)`."
    elif len(left) > 1 and left[-2] == right[inner]:
        fix = "transpose the left operand, or swap the two."
    else:
        fix = "make those two sizes equal."
    problem = (
        f"A matrix product pairs axis -1 of the left operand, of size {left[-1]}, with axis "
        f"{inner} of the right, of size {right[inner]}."
    )
    turned = call.operands[-1].made
    earlier = turned if turned and turned.name == "T" and len(right) > 2 else None
    if earlier:
        fix = "`.T` reverses every axis. Swap only the last two, with `.mT`."
    return Note(lined_up([("left", left, -1), ("right", right, inner)]), problem, fix, 3, earlier)


@explains(_PRODUCTS)
def batch_sizes_differ(call: Call, message: str) -> Note | None:
    left, right = (facts.shape for facts in call.operands[-2:])
    found = clash([left[:-2], right[:-2]])
    if found is None and not (call.name == "bmm" and left[0] != right[0]):
        return None
    axis = (found[0] if found else -1) - 2
    rule = "must be equal" if call.name == "bmm" else "broadcast"
    return Note(
        lined_up([("left", left), ("right", right, axis)]),
        f"The axes before the last two are batch axes, which {rule}. At axis {axis} their sizes "
        f"are {left[axis]} and {right[axis]}.",
        "put the batch and head axes first in both operands, in the same order.",
        3,
    )


@explains({"linear"})
def linear_features_differ(call: Call, message: str) -> Note | None:
    given, weight = (facts.shape for facts in call.operands[:2])
    if given[-1:] == weight[-1:]:
        return None
    wanted = weight[-1]
    start = next((i for i in range(1, len(given)) if math.prod(given[i:]) == wanted), None)
    if start is not None:
        fix = f"merge the trailing axes with `flatten({start})`."
    elif wanted == 1:
        fix = "add an axis for the one feature, with `unsqueeze(-1)`."
    elif wanted in given:
        fix = f"move the features to the end, with `movedim({given.index(wanted)}, -1)`."
    else:
        fix = f"build the layer with `in_features={given[-1] if given else 1}`."
    problem = (
        f"A linear layer acts on the last axis only, and this one needs size {wanted} there. Its "
        "weight is stored as (out, in). PyTorch's message shows the input with its leading axes "
        "merged, and the weight transposed."
    )
    return Note(lined_up([("input", given), ("weight", weight, -1)]), problem, fix, 3)


def _terms_lined_up(call: Call, pointed: dict[int, int]) -> list[str]:
    pairs = enumerate(zip(equations.terms(call), call.operands, strict=False))
    return lined_up([(term, facts.shape, pointed.get(i)) for i, (term, facts) in pairs])


@explains({"einsum"})
def pattern_does_not_fit(call: Call, message: str) -> Note | None:
    terms = equations.terms(call)
    if len(terms) != len(call.operands):
        problem = f"The pattern names {len(terms)} operands, and {len(call.operands)} were given."
        return Note(_terms_lined_up(call, {}), problem, "write one term for each operand.", 2)
    for term, facts in zip(terms, call.operands, strict=True):
        letters, rank = len(term.replace("...", "")), len(facts.shape)
        if letters > rank or (letters < rank and "..." not in term):
            problem = f"`{term}` names {letters} axes, but its operand, {facts.shape}, has {rank}."
            fix = "write one letter for each axis, or `...` for any leading axes."
            return Note(_terms_lined_up(call, {}), problem, fix, 2)
    return None


@explains({"einsum"})
def letter_has_two_sizes(call: Call, message: str) -> Note | None:
    inputs, output = equations.read(call)
    seen: dict[str, tuple[int, int, int]] = {}
    for i, (labels, facts) in enumerate(zip(inputs, call.operands, strict=True)):
        for axis, (label, size) in enumerate(zip(labels, facts.shape, strict=True)):
            if size != 1 and seen.setdefault(label, (i, axis, size))[2] != size:
                j, other_axis, other = seen[label]
                return Note(
                    _terms_lined_up(call, {j: other_axis, i: axis}),
                    f"`{label if label.isalpha() else '...'}` has size {other} at axis "
                    f"{other_axis} of operand {j}, and {size} at axis {axis} of operand {i}.",
                    "give each letter one size: check the order of the letters against each shape.",
                    2,
                )
    for label in output:
        if output.count(label) > 1 or not any(label in labels for labels in inputs):
            problem = f"`{label}` must be in the output at most once, and in some operand."
            return Note(_terms_lined_up(call, {}), problem, "correct the letters after `->`.", 2)
    return None
