"""Checking predicted shapes, strides and other small facts against what PyTorch does."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from shapebook.practice.declare import Prediction
from shapebook.practice.diagnose import brief, describe
from shapebook.practice.report import Report


def truth(compute: Callable[[], object]) -> Any:
    """What the question's code gives, or `"error"` if PyTorch refuses it."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return _plain(compute())
        except (RuntimeError, IndexError, ValueError, TypeError):
            return "error"


def _plain(value: Any) -> Any:
    """Lists and `torch.Size` become tuples. Any exception, and `"Error"`, become `"error"`."""
    if isinstance(value, torch.Tensor):
        small = value.numel() <= 1000 and value.layout == torch.strided
        return _plain(value.tolist()) if small else describe(value)
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, type) and issubclass(value, Exception):
        return "error"
    return value.strip().lower() if isinstance(value, str) else value


def _same(yours: Any, right: Any) -> bool:
    if isinstance(right, tuple):
        return (
            isinstance(yours, tuple) and len(yours) == len(right) and all(map(_same, yours, right))
        )
    if isinstance(right, bool) or isinstance(yours, bool):
        return yours is right
    return isinstance(yours, int | float | type(right)) and bool(yours == right)


def _guess(yours: Any, right: Any) -> str:
    if right == "error":
        return "PyTorch refuses this one. Run it, and read what the error says."
    if _same(yours, "error"):
        return "PyTorch accepts this one. Go through the rule one axis at a time."
    if isinstance(yours, str) and not isinstance(right, str):
        return "Your answer is a string: write the value without quotes."
    if not isinstance(right, tuple):
        return "Run the code, then work back from its answer."
    if not isinstance(yours, tuple):
        return "Write a tuple. One with a single item needs a comma: `(3,)`, for `(3)` is just 3."
    if len(yours) != len(right):
        return f"Count the axes first, those of size 1 included: there are {len(right)}."
    if sorted(map(repr, yours)) == sorted(map(repr, right)):
        return "These are the right numbers in the wrong order."
    position = next(i for i, pair in enumerate(zip(yours, right, strict=True)) if not _same(*pair))
    return f"The first difference is at position {position}. Work that axis out alone."


def check_prediction(prediction: Prediction, answers: Any) -> Report:
    questions = prediction.questions
    if len(questions) == 1 and not isinstance(answers, dict):
        answers = dict.fromkeys(questions, answers)
    if answers is ...:
        answers = {}
    if not isinstance(answers, dict) or not set(answers) <= set(questions):
        keys = ", ".join(f"`{key!r}`" for key in questions)
        return Report("wrong", f"The answer should be a dictionary with the keys {keys}.")
    given = {key: _plain(answers[key]) for key in questions if answers.get(key, ...) is not ...}
    if not given:
        return Report("not attempted", "Replace each `...` with your prediction and run the cell.")
    right = {key: truth(questions[key][0]) for key in given}
    wrong = [key for key in given if not _same(given[key], right[key])]
    if wrong:
        key = wrong[0]  # one at a time, so that the reader can rethink the rest
        known = (
            text for slip, text in questions[key][1].items() if _same(given[key], _plain(slip))
        )
        count = f"Right so far: {len(given) - len(wrong)} of {len(questions)}."
        return Report(
            "wrong",
            f"For `{key}` you predicted `{brief(given[key])}`; "
            f"PyTorch gives `{brief(right[key])}`.",
            diagnosis=next(known, _guess(given[key], right[key])),
            notes=[count] * (len(questions) > 1),
            results={"Yours": given[key], "Right": right[key]},
        )
    if len(given) < len(questions):
        return Report("unfinished", f"Right so far: {len(given)} of {len(questions)}.")
    return Report("correct", "PyTorch agrees with every prediction.")
