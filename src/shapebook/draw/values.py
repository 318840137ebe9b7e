"""Reading a caller's tensors and axis names, and writing numbers alike on every device."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Shaped
from numpy.typing import NDArray
from torch import Tensor

from shapebook.errors import ShapebookError

AnyTensor = Shaped[Tensor, "..."]
Axes = str | Sequence[str] | None


def readable(x: Any) -> AnyTensor:
    """`x` as a dense tensor with values, outside autograd. Numbers, lists and arrays will do."""
    if not isinstance(x, Tensor):
        try:
            x = torch.from_numpy(np.array(x))
        except (TypeError, ValueError) as error:
            raise ShapebookError(f"expected a tensor, not this {type(x).__name__}") from error
    if x.is_meta:
        raise ShapebookError("a tensor on the meta device has no values to draw")
    if x.is_nested or x.is_quantized or x.layout != torch.strided:
        raise ShapebookError("cannot draw a sparse, nested or quantised tensor; make it dense")
    result: Tensor = x.detach()
    return result


def array(x: Any) -> NDArray[Any]:
    """A NumPy copy of `x`, with floats of any width as float64."""
    values = readable(x)
    if values.numel() > 1 << 26:
        raise ShapebookError(f"shape {tuple(values.shape)} is too large to draw; pass a slice")
    if values.is_floating_point():
        values = values.cpu().double()
    return np.array(values.numpy(force=True))


def axis_names(axes: Axes, shape: Sequence[int]) -> tuple[str, ...]:
    """One name for each axis; the empty string where there is none, or it is `_`."""
    if axes is None:
        return ("",) * len(shape)
    names = axes.replace(",", " ").split() if isinstance(axes, str) else [str(a) for a in axes]
    if len(names) != len(shape):
        raise ShapebookError(f"shape {tuple(shape)} has {len(shape)} axes, but got names {names}")
    return tuple("" if name == "_" else clip(name) for name in names)


def number(value: complex, decimals: int) -> str:
    """A value with so many decimals, and never a minus sign on zero."""
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, int):
        return str(value)
    if not isinstance(value, float):
        real, imaginary = number(value.real, decimals), number(value.imag, decimals)
        return f"{real}+{imaginary}j".replace("+-", "-")
    if math.isfinite(value) and abs(value) >= 1e6:
        digits, exponent = f"{value:.2e}".split("e")
        return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
    # Rounding twice sends 0.125 and its neighbours in float32 the same way.
    return f"{round(value, decimals + 3):z.{decimals}f}"


def numbers(values: Iterable[complex], decimals: int) -> list[str]:
    """Values with the same number of decimals: none, if all round to whole numbers."""
    if not isinstance(decimals, int) or not 0 <= decimals <= 12:
        raise ShapebookError(f"decimals must be a whole number from 0 to 12, not {decimals!r}")
    texts = [number(value, decimals) for value in values]
    zeros = "." + "0" * decimals
    if all(text.endswith(zeros) for text in texts if "." in text and "e" not in text):
        return [text.removesuffix(zeros) for text in texts]
    return texts


def significant(values: Any, digits: int, log: bool = False) -> list[str]:
    """Values, flattened, with the decimals that give the largest of them so many digits.

    On a `log` scale small values matter as much as large ones, so each gets its own decimals.
    """
    flat = np.asarray(values, dtype=float).ravel()
    if log:
        return [significant(value, digits)[0] for value in flat]
    largest = float(f"{np.abs(flat[np.isfinite(flat)]).max(initial=0):.{digits}g}")
    decimals = digits - 1 - math.floor(math.log10(largest)) if largest else 0
    return numbers(flat.tolist(), min(max(decimals, 0), 12))


def clip(text: object, limit: int = 24) -> str:
    """A caller's label on one line, shortened with an ellipsis if it is very long."""
    line = str(text).replace("\n", "\\n").replace("\t", "\\t")
    return line if len(line) <= limit else line[: limit - 1] + "…"


def listed(words: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
