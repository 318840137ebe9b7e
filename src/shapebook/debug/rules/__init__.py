"""The rules for silent mistakes. Importing a module here registers its rules."""

from shapebook.debug.rules import (
    attention,
    broadcasting,
    einsum,
    masks,
    reshaping,
    softmax,
    training,
    writes,
)
from shapebook.debug.rules.registry import rules_for

__all__ = [
    "attention",
    "broadcasting",
    "einsum",
    "masks",
    "reshaping",
    "rules_for",
    "softmax",
    "training",
    "writes",
]
