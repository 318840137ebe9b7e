"""Einsum patterns that run, and compute something else."""

from shapebook.debug import equations
from shapebook.debug.calls import Call
from shapebook.debug.findings import Finding, listed
from shapebook.debug.rules.registry import rule


def _described(call: Call) -> str:
    return f"`{call.args[0]}` on {listed(facts.shape for facts in call.operands)}"


@rule({"einsum"})
def letter_summed_alone(call: Call) -> Finding | None:
    """A letter used once, where another operand has an axis that it could have been paired with."""
    inputs, output = equations.read(call)
    everything = [label for labels in inputs for label in labels]
    sizes = dict(zip(everything, (n for facts in call.operands for n in facts.shape), strict=True))
    alone = [k for k in sizes if k.isalpha() and everything.count(k) == 1 and k not in output]
    for labels in reversed(inputs):
        for letter in (label for label in labels if label in alone and sizes[label] > 1):
            others = [k for k in sizes if k not in labels and sizes[k] > 1]
            partners = [k for k in others if k in alone or sizes[k] == sizes[letter]]
            partners = sorted(filter(str.isalpha, partners), key=lambda k: k not in alone)
            if partners:
                return call.finding(
                    "einsum-alone",
                    f"In {_described(call)}, `{letter}` appears once and not in the output, so "
                    "that axis is summed on its own and paired with nothing.",
                    f"if it is the same axis as `{partners[0]}`, give both one letter. If the "
                    "sum is meant, write it with `sum`.",
                    chapter=2,
                )
    return None


@rule({"einsum"})
def letter_repeated_in_one_operand(call: Call) -> Finding | None:
    """A trace or a diagonal is meant when it stands alone, but rarely inside a product."""
    inputs, _ = equations.read(call)
    for labels, facts in zip(inputs, call.operands, strict=True):
        for letter, size in zip(labels, facts.shape, strict=True):
            is_shared = sum(letter in others for others in inputs) > 1
            if labels.count(letter) > 1 and size > 1 and is_shared:
                return call.finding(
                    "einsum-diagonal",
                    f"In {_described(call)}, `{letter}` labels two axes of one operand, so only "
                    f"the diagonal of the {facts.shape} tensor is used.",
                    "give the two axes different letters, even though their sizes are equal. If "
                    "the diagonal is meant, take it with `diagonal`.",
                    chapter=2,
                )
    return None
