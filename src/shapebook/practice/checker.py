"""The three calls that a notebook makes."""

import difflib
from typing import Any

from shapebook.practice.declare import Function, Prediction, all_names, find
from shapebook.practice.functions import Trial
from shapebook.practice.predictions import check_prediction
from shapebook.practice.report import Report

_solved: dict[str, Function] = {}


def check(name: str, answer: Any) -> Report:
    """Check your answer to an exercise, and say what is wrong with it. This never raises.

    A function is tried with every axis a different size, with sizes of 1, with equal sizes and on
    non-contiguous tensors. Its result must have the right shape, dtype and values, and it must
    leave its inputs alone. A wrong answer gets the likely mistake in a sentence, the smallest
    failing input, and a picture of its result beside the right one. The report shows itself at
    the end of a cell, and its `passed` is True or False.

    >>> check("broadcasting.centre_rows", lambda x: x - x.mean(1, keepdim=True))
    Correct. It gives the right result on every input.
    >>> check("broadcasting.centre_rows", lambda x: x - x.mean(0)).passed
    False
    """
    report = _judge(name, answer)
    if isinstance(name, str):
        _solved.pop(name, None)
        if report.passed and callable(answer):
            _solved[name] = answer
    return report


def check_solution(name: str, answer: Any) -> Report:
    """Check the book's solution just as `check` would, without taking it for your answer.

    >>> check_solution("broadcasting.centre_rows", lambda x: x - x.mean(-1)[:, None])
    Correct. The book's solution passes. Your own answer is unchanged.
    """
    report = _judge(name, answer)
    if report.passed:
        return Report("correct", "The book's solution passes. Your own answer is unchanged.")
    return report


def solved(name: str) -> Function | None:
    """The function that you last gave to `check` for this exercise, if it passed.

    >>> def centre_rows(x):
    ...     return x - x.mean(1, keepdim=True)
    >>> check("broadcasting.centre_rows", centre_rows).passed
    True
    >>> solved("broadcasting.centre_rows") is centre_rows
    True
    """
    return _solved.get(name)


def _judge(name: str, answer: Any) -> Report:
    if not isinstance(name, str):
        return Report("unchecked", "The exercise's name comes first: `check(name, answer)`.")
    try:
        exercise = find(name)
        if exercise is None:
            close = difflib.get_close_matches(name, all_names(), n=1, cutoff=0.5)
            hint = f" Did you mean `{close[0]}`?" if close else ""
            return Report("unchecked", f"No exercise is called `{name}`.{hint}")
        if isinstance(exercise, Prediction):
            return check_prediction(exercise, answer)
        if not callable(answer):
            return Report("unchecked", "Pass the function itself, with no brackets after its name.")
        return Trial(exercise, answer).report()
    except Exception as error:  # "Run all" must go on, whatever an answer returns
        return Report("unchecked", f"The checker itself failed. {type(error).__name__}: {error}")
