"""The inputs that an answer is tried on, made from the axis names in its annotations."""

import copy
import inspect
import itertools
import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import torch
from jaxtyping import Bool, Int, Int64, Integer
from torch import Tensor, nn

from shapebook.practice.declare import Exercise

Layout = Literal["contiguous", "transposed", "sliced"]
Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Case:
    """All that decides one call's arguments."""

    sizes: Sizes
    options: Mapping[str, Any] = field(default_factory=dict)
    layout: Layout = "contiguous"
    counting: bool = False  # floats are 1, 2, 3, ..., so that a value says where it came from


def axis_names(annotation: Any) -> list[str]:
    """The axes of a jaxtyping annotation, or of a union such as `Bool[Tensor, "n"] | None`."""
    for option in (annotation, *get_args(annotation)):
        if hasattr(option, "dim_str"):
            return [axis.lstrip("#") for axis in option.dim_str.replace("...", "*batch").split()]
    return []


def _shape(axes: list[str], sizes: Sizes) -> tuple[int, ...]:
    shape: list[int] = []
    for axis in axes:
        text = axis.lstrip("*")  # a name, or an expression such as heads*d_head
        size = sizes[text] if text in sizes else eval(text, {}, dict(sizes))
        if axis.startswith("*"):  # stands for no axis, one, or two
            shape += {1: [], 2: [2]}.get(size, [size, 2])
        else:
            shape.append(size)
    return tuple(shape)


def _needs(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


class Inputs:
    """Chooses sizes for one exercise and builds the arguments for them."""

    def __init__(self, exercise: Exercise) -> None:
        self.exercise = exercise
        signature = inspect.signature(exercise.reference, eval_str=True)
        self.annotations = {
            name: parameter.annotation
            for name, parameter in signature.parameters.items()
            if parameter.default is parameter.empty or name in exercise.inputs
        }
        self.returns = signature.return_annotation
        self.shapes = [axis_names(annotation) for annotation in self.annotations.values()]
        names = re.findall(r"[^\W\d]\w*", " ".join(itertools.chain(*self.shapes)))
        for name, annotation in self.annotations.items():
            maker = exercise.inputs.get(name)
            if callable(maker):
                names += [need for need in _needs(maker) if need not in self.annotations]
            if annotation is int and (maker is None or (callable(maker) and name in _needs(maker))):
                names.append(name)
        self.axes = list(dict.fromkeys(names))
        lists = {name: given for name, given in exercise.inputs.items() if isinstance(given, list)}
        self.options = [
            dict(zip(lists, c, strict=True)) for c in itertools.product(*lists.values())
        ]

    def cases(self) -> list[Case]:
        """Every axis a different size; each of size 1; equal sizes; then other memory layouts."""
        rising, falling = self._different(self.axes), self._different(self.axes[::-1])
        ones = [{**rising, axis: 1} for axis in self.axes]
        equal = [dict.fromkeys(self.axes, size) for size in (1, 2, 3)]
        pairs = [{**rising, a: rising[b]} for a, b in itertools.combinations(self.axes, 2)]
        unique = {str(sorted(s.items())): s for s in (rising, falling, *ones, *equal, *pairs)}
        plans = [Case(sizes) for sizes in unique.values()]
        plans += [Case(rising, layout="transposed"), Case(rising, layout="sliced")]
        cases = (replace(plan, options=options) for plan in plans for options in self.options)
        return [case for case in cases if self.allows(case)]

    def smaller(self, case: Case) -> Iterator[Case]:
        """Inputs in the same layout with no more elements than `case`, the smallest first."""
        largest = 4 if len(self.axes) <= 4 else 3 if len(self.axes) <= 6 else 2
        grid = itertools.product(range(1, largest + 1), repeat=len(self.axes))
        plans = [dict(zip(self.axes, sizes, strict=True)) for sizes in grid] + [dict(case.sizes)]
        for sizes in sorted(plans, key=self.weight):
            if self.weight(sizes) <= self.weight(case.sizes):
                for counting in (True, False):
                    if self.allows(smaller := replace(case, sizes=sizes, counting=counting)):
                        yield smaller

    def weight(self, sizes: Sizes) -> tuple[int, int]:
        return sum(math.prod(_shape(axes, sizes)) for axes in self.shapes), sum(sizes.values())

    def allows(self, case: Case) -> bool:
        known, where = {**case.sizes, **case.options}, self.exercise.where
        return bool(where(*(known[name] for name in _needs(where))))

    def build(self, case: Case, device: torch.device) -> dict[str, Any]:
        """Fresh arguments. They are drawn on the CPU, and the reader's random state is kept."""
        known: dict[str, Any] = {**case.sizes, **case.options}
        count = itertools.count(1) if case.counting else None
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(
                zlib.crc32(str(sorted(case.sizes.items())).encode())
            )
            for name, annotation in self.annotations.items():
                maker = self.exercise.inputs.get(name)
                if name not in known and (maker is None or name in _needs(maker)):  # type: ignore[arg-type]
                    known[name] = _tensor(name, annotation, case.sizes, count)
            for name, maker in self.exercise.inputs.items():
                if callable(maker):
                    known[name] = maker(*(known[need] for need in _needs(maker)))
        return {name: _place(known[name], case.layout, device) for name in self.annotations}

    def _different(self, order: list[str]) -> dict[str, int]:
        """Sizes that differ from each other and, if possible, from the products of each other."""
        written = {axis for axes in self.shapes for axis in axes} | set(order)
        written = {axis for axis in written if not axis.startswith("*")}
        tries = itertools.islice(
            itertools.permutations(range(2, len(order) + 5), len(order)), 20000
        )
        allowed = []
        for values in tries:
            sizes = dict(zip(order, values, strict=True))
            if any(self.allows(Case(sizes, options)) for options in self.options):
                allowed.append(sizes)
                if len(set(_shape(list(written), sizes))) == len(written) or len(allowed) > 200:
                    return sizes if len(allowed) <= 200 else allowed[0]
        if not allowed:
            raise ValueError(f"where= allows no sizes for {order} that all differ")
        return allowed[0]


def _tensor(name: str, annotation: Any, sizes: Sizes, count: Iterator[int] | None) -> Tensor:
    arrays = [item for item in (annotation, *get_args(annotation)) if hasattr(item, "dim_str")]
    if not arrays:
        raise TypeError(f"`{name}` needs a jaxtyping annotation, or an entry in inputs=")
    shape = _shape(axis_names(annotation), sizes)
    if arrays[0].dtype is Bool:
        return torch.rand(shape) < 0.6
    if arrays[0].dtype in (Int, Int64, Integer):
        return torch.randint(10, shape)
    if count is None:
        return torch.randn(shape)
    return torch.tensor([float(next(count)) for _ in range(math.prod(shape))]).view(shape)


def _place(value: Any, layout: Layout, device: torch.device) -> Any:
    """The same values on `device`, in memory of their own, laid out as asked."""
    if isinstance(value, nn.Module):
        return copy.deepcopy(value).to(device)
    if type(value) in (list, tuple):
        return type(value)(_place(item, layout, device) for item in value)
    if isinstance(value, dict):
        return {key: _place(item, layout, device) for key, item in value.items()}
    if not isinstance(value, Tensor):
        return value
    if layout == "transposed":
        backwards = list(reversed(range(value.ndim)))
        room = torch.empty(value.shape[::-1], dtype=value.dtype, device=device).permute(backwards)
    elif layout == "sliced" and value.ndim:
        wider = [*value.shape[:-1], 2 * value.shape[-1] + 1]
        room = torch.zeros(wider, dtype=value.dtype, device=device)[..., 1::2]
    else:
        room = torch.empty(value.shape, dtype=value.dtype, device=device)
    return room.copy_(value.detach())
