"""`watch`: every PyTorch call of a block passes through here."""

import dataclasses
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType
from typing import Any, Self

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.overrides import TorchFunctionMode

from shapebook.debug import notes
from shapebook.debug.axes import join
from shapebook.debug.calls import QUERIES, RECURRENT, Call, spelling
from shapebook.debug.facts import Facts, Memory
from shapebook.debug.findings import Finding, Findings
from shapebook.debug.places import caller, is_optimiser
from shapebook.debug.rules import rules_for
from shapebook.debug.table import ShapeTable
from shapebook.debug.tracking import derive

_log = logging.getLogger("shapebook.debug")


@contextmanager
def _harmless() -> Iterator[None]:
    """Look at tensors unseen by other modes. A failure costs a finding, never the reader's run."""
    try:
        with torch._C.DisableTorchFunction():
            yield
    except Exception:
        _log.debug("watch could not judge a call", exc_info=True)


class _Mode(TorchFunctionMode):
    def __init__(self, findings: Findings, table: ShapeTable, home: str) -> None:
        self.findings, self.table, self.home = findings, table, home
        self.memory = Memory()
        self.spellings: dict[Callable[..., Any], tuple[str, bool]] = {}
        self.ignoring = False

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if is_compiling():
            return func(*args, **kwargs)
        known = self.spellings.get(func)
        name, in_place = known or self.spellings.setdefault(func, spelling(func))
        if name == "set_data":  # judged first, since it overwrites the shape to compare with
            self.judge(name, in_place, args, kwargs, None, sys._getframe(1))
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            with _harmless():
                call = Call(name, in_place, args, kwargs, self.memory, sys._getframe(1), self.home)
                notes.explain_call(error, call)
            raise
        if name not in QUERIES and not is_optimiser(sys._getframe(1).f_code.co_filename):
            self.judge(name, in_place, args, kwargs, result, sys._getframe(1))
        return result

    def judge(
        self,
        name: str,
        in_place: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        result: Any,
        frame: FrameType,
    ) -> None:
        with _harmless():
            call = Call(name, in_place, args, kwargs, self.memory, frame, self.home)
            results = _tensors(args[0] if name == "setitem" else result)
            call.result = results[0] if results else None
            call.out = derive(call, results[0]) if results else Facts((), ())
            for rule in rules_for(call.name, call.target is not None):
                finding = rule(call)
                if finding is not None:
                    if not self.ignoring:
                        self.findings.add(finding)
                    break
            for pair in call.pairs:
                join(*pair)
            self.remember(call, results)
            if results and call.frame is frame:
                self.table.saw(frame, call.out.shape)

    def remember(self, call: Call, results: list[Tensor]) -> None:
        for tensor in results:
            unchanged = not call.in_place and any(tensor is given for given in call.tensors)
            if not unchanged and tensor.shape != call.out.shape and call.name in RECURRENT:
                self.memory[tensor].made = call.out.made  # the last hidden state
            elif not unchanged and tensor.shape == call.out.shape:
                alone = len(results) == 1
                facts = call.out if alone else dataclasses.replace(call.out, origin=object())
                self.memory[tensor] = facts


def _tensors(result: Any) -> list[Tensor]:
    items = result if isinstance(result, tuple | list) else (result,)
    return [item for item in items if isinstance(item, Tensor)]


class Watch:
    """A `with` block under `watch`. It has `findings`, `table` and `ignore()`."""

    def __init__(self, shapes: object, strict: bool, summary: bool) -> None:
        self._strict, self._summary = strict, summary
        self._findings = Findings()
        self._mode: _Mode | None = None
        self.table = ShapeTable(shapes)

    @property
    def findings(self) -> list[Finding]:
        """The likely mistakes so far, in the order found, at most one for each line."""
        return self._findings.standing()

    @contextmanager
    def ignore(self) -> Iterator[None]:
        """Report nothing from an inner block. This also works for code with no source file."""
        mode = self._mode
        if mode is None:
            raise RuntimeError("ignore() works only inside its own `with watch()` block")
        before, mode.ignoring = mode.ignoring, True
        try:
            yield
        finally:
            mode.ignoring = before

    def __enter__(self) -> Self:
        if self._mode is not None:
            raise RuntimeError("this watch is already running; call watch() again to nest one")
        frame = caller(sys._getframe(1))
        self._mode = _Mode(self._findings, self.table, frame.f_code.co_filename)
        self._mode.__enter__()
        self.table.start(frame)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        mode, self._mode = self._mode, None
        assert mode is not None
        self.table.stop(caller(sys._getframe(1)))
        mode.__exit__(kind, error, traceback)
        if isinstance(error, Exception):
            with _harmless():
                notes.explain_traceback(error, mode.memory, mode.home)
        mode.memory.clear()
        if self._summary and self.table.rows:
            print(self.table)
        if self._strict and self.findings and error is None:
            raise AssertionError(str(self))
        if self._summary and (self.findings or error is None):
            print(self)

    def __str__(self) -> str:
        count = len(self.findings)
        heading = f"shapebook.watch: {count or 'no'} finding{'' if count == 1 else 's'}"
        return "\n\n".join([heading, *map(str, self.findings)])


def watch(*, shapes: object = False, strict: bool = False, summary: bool = True) -> Watch:
    """Find silent shape mistakes in a block of PyTorch code, and explain its shape errors.

    The block runs unchanged. Afterwards `findings` is a list with at most one entry for each line;
    `str()` of an entry gives the line, the real shapes, the likely fix and the chapter. An
    exception keeps its type and message and gains a note. End a line with the comment
    `# shapebook: ignore` to silence it.

    `shapes=True` also records the shapes that each line of your code makes, in `table`. To follow
    chosen code instead, in any package, pass a function, a class, a Python module, an `nn.Module`
    or a list of them. `strict=True` raises `AssertionError` at the end of a block that has
    findings. `summary=False` prints nothing when the block ends.

    >>> prediction, target = torch.zeros(3, 1), torch.zeros(3)
    >>> with watch(summary=False) as watched:
    ...     loss = ((prediction - target) ** 2).mean()
    >>> [finding.rule for finding in watched.findings]
    ['column-vector']
    >>> watched.findings[0].chapter
    1
    """
    return Watch(shapes, strict, summary)
