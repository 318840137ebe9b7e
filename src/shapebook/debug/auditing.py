"""`audit`: change one input at a time, and see which outputs move."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

if TYPE_CHECKING:
    from shapebook.draw import Picture

Layer = Callable[[Tensor, Tensor], Any]

MAX_LENGTH = 512
MAX_BATCH = 64
_ROUNDING = 1e-5  # a smaller change, as a share of the largest output, is rounding error
_QUESTIONS = {
    "future": "the future reaches an earlier position",
    "padding": "padding reaches a real position",
    "batch": "one example reaches another",
    "nan": "an output is NaN",
}


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found. `reach[i, j]` is True where input position j changed output i."""

    evidence: dict[str, str]
    unchecked: dict[str, str]
    reach: Bool[Tensor, "length length"]
    keep: Bool[Tensor, " length"]
    forbidden: Bool[Tensor, "length length"]

    @property
    def failed(self) -> set[str]:
        """The checks that failed, out of "future", "padding", "batch" and "nan"."""
        return set(self.evidence)

    def picture(self) -> "Picture":
        """Which positions affect which, in one padded example, with the leaks highlighted."""
        from shapebook import draw

        ticks = [str(i) if real else "pad" for i, real in enumerate(self.keep.tolist())]
        leaks = self.reach & self.forbidden
        marks = [
            [
                "leak" if leak else "•" if reached else ""
                for reached, leak in zip(*rows, strict=True)
            ]
            for rows in zip(self.reach.tolist(), leaks.tolist(), strict=True)
        ]
        verdict = f"failed: {', '.join(self.evidence)}" if self.evidence else "passed"
        return draw.tensor(
            self.reach,
            "output input",
            labels=marks,
            groups=torch.where(self.reach, leaks.long(), -1),
            legend=["affects", "affects, and must not"],
            ticks={"output": ticks, "input": ticks},
            title=f"audit {verdict}",
            alt=f"Which inputs affect which outputs, with {int(leaks.sum())} leaks. {self}",
        )

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        picture = self.picture()
        data, metadata = picture._repr_mimebundle_()
        return {**data, "text/plain": f"{self}\n{picture.text}"}, metadata

    def __repr__(self) -> str:
        lines = []
        for check, question in _QUESTIONS.items():
            if check in self.evidence:
                lines.append(f"{check:8} FAILED: {question}: {self.evidence[check]}")
            elif check in self.unchecked:
                lines.append(f"{check:8} not checked: {self.unchecked[check]}")
            else:
                lines.append(f"{check:8} passed")
        return "\n".join(lines)


@contextmanager
def _undone(layer: Layer, x: Tensor) -> Iterator[None]:
    """Run with fixed random numbers, then restore the state of every module that was called.

    A global hook meets the modules, so this also reaches those inside a plain function.
    """
    saved: dict[nn.Module, tuple[bool, list[tuple[str, Tensor, Tensor]]]] = {}

    def save(module: nn.Module, inputs: Any) -> None:
        for inner in module.modules() if module not in saved else ():
            buffers = inner.named_buffers(recurse=False)
            ready = [(name, b, b.clone()) for name, b in buffers if not nn.parameter.is_lazy(b)]
            saved.setdefault(inner, (inner.training, ready))

    if isinstance(owner := getattr(layer, "__self__", None), nn.Module):
        save(owner, ())  # calling a method bypasses the hook
    state = random.getstate()
    devices = [x.device] if x.is_cuda else []
    with nn.modules.module.register_module_forward_pre_hook(save), torch.random.fork_rng(devices):
        random.seed(0)
        torch.default_generator.manual_seed(0)
        for device in devices:
            torch.cuda.default_generators[device.index].manual_seed(0)
        try:
            yield
        finally:
            random.setstate(state)
            for module, (training, buffers) in saved.items():
                module.training = training
                for name, buffer, values in buffers:
                    module._buffers[name] = buffer
                    if not torch.equal(buffer, values):
                        buffer.data.copy_(values)


class _Probe:
    """Runs the layer on one padding pattern, again and again, with chosen inputs changed."""

    def __init__(self, layer: Layer, x: Tensor, lengths: list[int]) -> None:
        self.layer, self.x = layer, x
        self.keep = torch.tensor(
            [[i < length for i in range(x.shape[1])] for length in lengths], device=x.device
        )
        generator = torch.Generator(device="cpu").manual_seed(0)
        noise = torch.randn(x.shape, generator=generator, device="cpu").to(x.device)
        noise += noise.sign()  # never too small to show
        if (x > 0).all():
            noise = noise.abs()  # the layer may take a logarithm
        self.changed = (x + noise * x.float().square().mean().sqrt().clamp(min=1)).to(x.dtype)
        self.baseline = self.run(x)
        sizes = self.baseline[self.keep].nan_to_num(0, 0, 0).abs()
        wobble = (self.run(x) - self.baseline).nan_to_num(0, 0, 0).abs().max()
        self.tolerance = _ROUNDING * sizes.max() + 4 * wobble
        if wobble > 1e-2 * sizes.max():
            raise ValueError(
                "the layer gives different outputs for the same input and seed, so nothing can be "
                "judged; turn off its cache or its own source of random numbers"
            )

    def run(self, x: Tensor) -> Float[Tensor, "batch length features"]:
        with _undone(self.layer, x):
            output = self.layer(x.clone(), self.keep.clone())
            output = output[0] if isinstance(output, tuple | list) and output else output
            longest = int(self.keep.sum(1).max())
            if isinstance(output, Tensor) and output.shape[:-1] == (len(x), longest):
                output = F.pad(output, (0, 0, 0, x.shape[1] - longest))  # as after unpacking
            if not isinstance(output, Tensor) or output.shape[:2] != x.shape[:2]:
                found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
                raise ValueError(
                    f"the layer must return a tensor that starts with (batch, length), "
                    f"{tuple(x.shape[:2])}, not {found}"
                )
            return output.detach().reshape(*x.shape[:2], -1).to(torch.float64, copy=True)

    def moved(self, example: int, positions: Any) -> Bool[Tensor, "batch length"]:
        """The outputs that move when these positions of one example change."""
        x = self.x.clone()
        x[example, positions] = self.changed[example, positions]
        change = (self.run(x) - self.baseline).nan_to_num(0, 0, 0).abs()
        return change.amax(-1) > self.tolerance

    def reach(self, example: int) -> Bool[Tensor, "length length"]:
        return torch.stack([self.moved(example, j)[example] for j in range(self.x.shape[1])], dim=1)


def _check_input(x: object) -> None:
    if not isinstance(x, Tensor) or not x.is_floating_point():
        found = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"x must be a floating-point tensor, not {found}; embed token ids first")
    if x.ndim != 3 or x.numel() == 0:
        raise ValueError(f"x must be (batch, length, features) and not empty, not {tuple(x.shape)}")
    if x.shape[0] > MAX_BATCH or x.shape[1] > MAX_LENGTH:
        raise ValueError(
            f"x is {tuple(x.shape)}, and the limit is {MAX_BATCH} examples of {MAX_LENGTH} "
            "positions; a small input shows the same faults"
        )
    if not x.isfinite().all():
        raise ValueError("x holds NaN or infinity")


def _paddings(batch: int, length: int) -> list[list[int]]:
    """Three sets of lengths: every other example padded, then the rest, then heavy padding."""
    least = 2 if length > 2 else 1
    short = [max(least, length - max(1, length // 3) - i // 2) for i in range(batch)]
    turns = [[length if i % 2 == turn else short[i] for i in range(batch)] for turn in (0, 1)]
    return [*turns, [length if i == 0 < batch - 1 else least for i in range(batch)]]


def _first(found: Tensor) -> list[int]:
    index: list[int] = found.nonzero()[0].tolist()
    return index


def _look_for_leaks(probe: _Probe, evidence: dict[str, str]) -> None:
    """Look for NaN, and for leaks from padding and between examples."""
    nan = probe.baseline.isnan().any(-1)
    if nan.any():
        evidence.setdefault("nan", "example {}, position {}".format(*_first(nan)))
    for example, keep in enumerate(probe.keep):
        leaks = probe.moved(example, ~keep)[example] & keep if not keep.all() else ~keep
        if leaks.any():
            evidence.setdefault("padding", f"example {example}, position {_first(leaks)[0]}")
        others = probe.moved(example, slice(None))
        others[example] = False
        if others.any():
            evidence.setdefault("batch", f"example {example} changes example {_first(others)[0]}")


def audit(layer: Layer, x: Tensor, causal: bool = False) -> Audit:
    """Check a sequence layer for leaks, from the outside, by changing its input.

    `layer(x, keep)` is any function or module. It takes `x` of shape `(batch, length, features)`
    and a boolean `keep` of shape `(batch, length)`, True at real tokens. The audit makes `keep`,
    padded on the right.

    The result's `failed` is the set of checks that fail: `"future"` if a later position reaches an
    earlier one (only when `causal`), `"padding"` if padding reaches a real position, `"batch"` if
    one example reaches another, and `"nan"` if an output is NaN. A notebook shows the result as a
    picture of which positions affect which; elsewhere, call its `picture()`.

    Modules run in the mode that they are in, with the same random numbers every time, so dropout
    does no harm. Their modes, buffers and gradients are left as they were.

    >>> x = torch.ones(2, 5, 3)
    >>> audit(lambda x, keep: x.cumsum(1), x, causal=True).failed
    set()
    >>> sorted(audit(lambda x, keep: x - x.mean(1, keepdim=True), x, causal=True).failed)
    ['future', 'padding']
    """
    _check_input(x)
    x = x.detach()
    batch, length, _ = x.shape
    evidence: dict[str, str] = {}
    unchecked = {} if causal else {"future": "causal is False"}
    if length == 1:
        unchecked = dict.fromkeys(("future", "padding"), "x has one position")
    future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1) & causal
    pictures: list[tuple[Tensor, Tensor, Tensor]] = []
    *light, heavy = _paddings(batch, length)
    for lengths in light:
        probe = _Probe(layer, x, lengths)
        _look_for_leaks(probe, evidence)
        for example in range(min(batch, 4 if causal else 2)):
            keep = probe.keep[example]
            if not causal and keep.all() and pictures:
                continue
            reach = probe.reach(example)
            # Padding lies in the future too, but a leak from it counts only as padding.
            if (leaks := reach & future & keep).any():
                earlier, later = _first(leaks)
                evidence.setdefault("future", f"position {later} changes position {earlier}")
            forbidden = (future | ~keep) & keep[:, None]
            pictures.append((reach.cpu(), keep.cpu(), forbidden.cpu()))
    _look_for_leaks(_Probe(layer, x, heavy), evidence)
    if batch == 1:
        _try_two_examples(layer, x, evidence, unchecked)
    shown = max(pictures, key=lambda p: (bool((p[0] & p[2]).any()), not p[1].all()))
    ordered = {check: evidence[check] for check in _QUESTIONS if check in evidence}
    return Audit(ordered, unchecked, *shown)


def _try_two_examples(
    layer: Layer, x: Tensor, evidence: dict[str, str], unchecked: dict[str, str]
) -> None:
    found: dict[str, str] = {}
    try:
        _look_for_leaks(_Probe(layer, torch.cat([x, x.flip(1)]), [x.shape[1]] * 2), found)
    except (RuntimeError, ValueError, AssertionError, TypeError):
        unchecked["batch"] = "x has one example, and the layer refuses two"
    if "batch" in found:
        evidence["batch"] = found["batch"]
