"""The book's exercises, and the checker that says what is wrong with an answer."""

from shapebook.practice.checker import check, check_solution, solved

__all__ = ["check", "check_solution", "solved"]
