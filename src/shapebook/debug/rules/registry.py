"""Which rules look at which operations.

A rule takes a finished `Call` and returns a `Finding` or None. Where only the program's next
move can decide, it leaves the finding in `call.out` for a later rule to release or withdraw.
"""

import functools
from collections.abc import Callable, Collection

from shapebook.debug.calls import Call
from shapebook.debug.findings import Finding

Rule = Callable[[Call], Finding | None]
_RULES: list[tuple[Rule, Collection[str] | None, bool]] = []


def rule(operations: Collection[str] | None = None, writes: bool = False) -> Callable[[Rule], Rule]:
    """Run a rule on these operations, or on all. `writes` keeps it to calls with a target."""

    def register(function: Rule) -> Rule:
        _RULES.append((function, operations, writes))
        return function

    return register


@functools.cache
def rules_for(name: str, has_target: bool) -> list[Rule]:
    return [
        function
        for function, operations, writes in _RULES
        if (operations is None or name in operations) and (has_target or not writes)
    ]
