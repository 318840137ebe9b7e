"""Reading the reader's code: whether it is untouched, what it calls, where it loops or fails."""

import ast
import dis
import functools
import inspect
import linecache
import textwrap
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from torch.overrides import TorchFunctionMode

from shapebook.practice.declare import Function

LIBRARIES = ("torch", "einops", "jaxtyping", "beartype", "numpy", "shapebook")


def own_code(function: Any, seen: set[CodeType] | None = None) -> Iterator[CodeType]:
    """The code of a function, of what is nested in it, and of the helpers that it names."""
    seen = set() if seen is None else seen
    function = inspect.unwrap(
        function.func if isinstance(function, functools.partial) else function
    )
    if not isinstance(function, FunctionType):
        return
    if seen and str(function.__module__).partition(".")[0] in LIBRARIES:
        return
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        if code not in seen:
            seen.add(code)
            yield code
            pending += [item for item in code.co_consts if isinstance(item, CodeType)]
            for step in dis.get_instructions(code):
                if step.opname == "LOAD_GLOBAL":
                    helper = function.__globals__.get(step.argval)
                    if isinstance(helper, FunctionType):
                        yield from own_code(helper, seen)


def _statements(body: list[ast.stmt]) -> list[str]:
    """Statements without their comments, layout, docstring, `...` and `pass`."""
    return [
        ast.dump(line)
        for line in body
        if not isinstance(line, ast.Pass)
        and not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
    ]


def untouched(function: Function, starter: str | None) -> bool:
    """Whether the body is still a placeholder, or is the `starter` that the reader was given."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):  # no source, so go by what it does
        code = next(own_code(function), None)
        steps = dis.get_instructions(code) if code else ()
        loaded = [step.argval for step in steps if "LOAD" in step.opname]
        return code is not None and all(v in (None, ..., "NotImplementedError") for v in loaded)
    if not isinstance(definition, ast.FunctionDef):
        return False
    blanks = ["", "return ...", "raise NotImplementedError", "raise NotImplementedError()"]
    given = [*blanks, textwrap.dedent(starter or "")]
    return any(_statements(definition.body) == _statements(ast.parse(text).body) for text in given)


def names(function: Function) -> set[str]:
    """Every function, method and attribute that the code names, and `@` if it uses that."""
    found: set[str] = set()
    for code in own_code(function):
        found.update(code.co_names, code.co_freevars)
        if any(step.argrepr in ("@", "@=") for step in dis.get_instructions(code)):
            found.add("@")
    return found


def _quote(code: CodeType, line: int) -> str:
    """A line of the reader's code, numbered as in its cell."""
    text = linecache.getline(code.co_filename, line).strip()
    return f"line {line}: `{text}`" if text else f"line {line}"


def loop_line(function: Function) -> str | None:
    """The first `for`, `while` or comprehension, if there is one."""
    for code in own_code(function):
        steps = list(dis.get_instructions(code))
        loops = [step for step in steps if step.opname == "FOR_ITER"] or [
            step for step in steps if "JUMP_BACKWARD" in step.opname and "NO_" not in step.opname
        ]
        if loops:
            line = loops[0].positions.lineno if loops[0].positions else None
            return _quote(code, line or code.co_firstlineno)
    return None


def error_line(function: Function, error: BaseException) -> str | None:
    """The innermost line of the reader's own code that the error passed through."""
    own = set(own_code(function))
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((_quote(code, line) for code, line in reversed(frames) if code in own), None)


class CountSteps(TorchFunctionMode):
    """Counts PyTorch calls, and elements handed to Python. With no loop, size does not matter."""

    count = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.count += args[0].numel() if getattr(func, "__name__", "") == "tolist" else 1
        return func(*args, **(kwargs or {}))
