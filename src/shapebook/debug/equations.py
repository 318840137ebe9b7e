"""Reading the pattern of an einsum."""

from collections import Counter
from typing import NamedTuple

from shapebook.debug.calls import Call


class Equation(NamedTuple):
    """One label for each axis. The axes under `...` are labelled "-1", "-2" from the right."""

    inputs: list[list[str]]
    output: list[str]


def terms(call: Call) -> list[str]:
    return str(call.args[0]).replace(" ", "").partition("->")[0].split(",")


def read(call: Call) -> Equation:
    pairs = zip(terms(call), call.tensors, strict=True)
    inputs = [_labels(term, tensor.ndim - len(term) + 3) for term, tensor in pairs]
    counts = Counter(label for labels in inputs for label in labels)
    dots = sum(not label.isalpha() for label in counts)
    _, arrow, output = call.args[0].replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(k for k, n in counts.items() if n == 1 and k.isalpha()))
    return Equation(inputs, _labels(output, dots))


def _labels(term: str, dots: int) -> list[str]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(map(str, range(-dots, 0)) if ellipsis else ()), *after]
