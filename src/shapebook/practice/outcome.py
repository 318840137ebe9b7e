"""Running a function once, and comparing what happened with what should have."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from shapebook.practice.declare import Exercise, Function
from shapebook.practice.inputs import Case, Inputs

Aspect = Literal["error", "type", "shape", "dtype", "device", "values", "changed", "view", "copy"]


@dataclass(frozen=True)
class Outcome:
    arguments: dict[str, Any]  # as the function left them
    result: Any = None
    error: BaseException | None = None
    printed: str = ""

    @property
    def shared(self) -> list[bool]:
        """For each tensor in the result, whether it lives in the storage of an argument."""
        homes = {item.untyped_storage().data_ptr() for item in tensors(self.arguments)}
        return [item.untyped_storage().data_ptr() in homes for item in tensors(self.result)]


@dataclass(frozen=True)
class Fault:
    """The first way in which two outcomes differ, and the two things that do."""

    aspect: Aspect
    yours: Any
    right: Any
    place: str = "your result"


def tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors(item)


def run(function: Function, inputs: Inputs, case: Case, device: torch.device) -> Outcome:
    """Call `function` on fresh arguments, keeping its errors, prints and random draws to itself."""
    arguments, printed = inputs.build(case, device), io.StringIO()
    with (
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        device,
        contextlib.redirect_stdout(printed),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            result = function(*arguments.values())
        except (Exception, SystemExit) as error:
            return Outcome(arguments, error=error, printed=printed.getvalue())
    return Outcome(arguments, result, printed=printed.getvalue())


def agree(yours: Tensor, right: Tensor, tolerance: float) -> Tensor:
    """Which elements match: floats to within `tolerance`, NaN only with NaN, the rest exactly."""
    yours, right = yours.detach().cpu().to_dense(), right.detach().cpu()
    if right.is_floating_point() or right.is_complex():
        return torch.isclose(yours, right, rtol=tolerance, atol=tolerance, equal_nan=True)
    return yours == right


def difference(yours: Any, right: Any, tolerance: float, place: str) -> Fault | None:
    """Compare two values as they are: nothing is broadcast, promoted or converted."""
    if isinstance(right, Tensor):
        if not isinstance(yours, Tensor) or yours.is_nested:
            return Fault("type", yours, right, place)
        if yours.shape != right.shape:
            return Fault("shape", yours, right, place)
        if yours.dtype != right.dtype:
            return Fault("dtype", yours, right, place)
        if yours.is_meta:
            return Fault("device", yours, right, place)
        same = bool(agree(yours, right, tolerance).all())
    elif isinstance(right, list | tuple | dict):
        kind = dict if isinstance(right, dict) else list | tuple
        if not isinstance(yours, kind):
            return Fault("type", yours, right, place)
        if not any(True for _ in tensors(right)):  # a shape, say, which is shown whole
            same = len(yours) == len(right) and _part(yours, right, tolerance, place) is None
        elif len(yours) != len(right):
            return Fault("type", yours, right, place)
        else:
            return _part(yours, right, tolerance, place)
    elif isinstance(right, bool | int | float | str | None):
        if not isinstance(yours, type(right)) or isinstance(yours, bool) != isinstance(right, bool):
            return Fault("type", yours, right, place)
        if isinstance(right, float):
            pair = torch.tensor([yours, right], dtype=torch.float64, device="cpu")
            same = bool(agree(pair[0], pair[1], tolerance))
        else:
            same = yours == right
    elif isinstance(right, torch.nn.Module) and isinstance(yours, torch.nn.Module):
        return difference(yours.state_dict(), right.state_dict(), tolerance, place)
    elif type(yours) is not type(right):
        return Fault("type", yours, right, place)
    elif hasattr(right, "__dict__") and not callable(right):  # such as a cache
        return difference(vars(yours), vars(right), tolerance, place)
    else:  # such as a dtype; a function is equal only to itself, so any will do
        same = callable(right) or bool(yours == right)
    return None if same else Fault("values", yours, right, place)


def _part(yours: Any, right: Any, tolerance: float, place: str) -> Fault | None:
    for key in right if isinstance(right, dict) else range(len(right)):
        item = yours.get(key) if isinstance(yours, dict) else yours[key]
        if fault := difference(item, right[key], tolerance, f"item {key!r} of {place}"):
            return fault
    return None


def compare(yours: Outcome, right: Outcome, exercise: Exercise) -> Fault | None:
    """The first fault of `yours`: an error, the result, the arguments, then the memory."""
    if yours.error is not None:
        return Fault("error", yours.error, right.result)
    if fault := difference(yours.result, right.result, exercise.tolerance, "your result"):
        return fault
    for name, value in right.arguments.items():
        if difference(yours.arguments[name], value, exercise.tolerance, name):
            return Fault("changed", yours.arguments[name], value, f"`{name}`")
    if exercise.result != "either":
        wanted = exercise.result == "view"
        results = zip(tensors(yours.result), tensors(right.result), strict=True)
        for (a, b), shares, should in zip(results, yours.shared, right.shared, strict=True):
            if b.numel() and should == wanted and shares != should:
                return Fault("copy" if wanted else "view", a, b)
    return None


def misplaced(yours: Outcome, right: Outcome) -> Fault | None:
    """A result with the right values on the wrong device."""
    pairs = zip(tensors(yours.result), tensors(right.result), strict=True)
    return next((Fault("device", a, b) for a, b in pairs if a.device != b.device), None)
