"""What `watch` says: findings about silent mistakes, and the wording they share with notes."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shapebook.debug.places import Place

CHAPTERS = {
    1: "Broadcasting",
    2: "Einsum",
    3: "Unsqueeze and squeeze",
    4: "Strides and contiguity",
    5: "vmap with jaxtyping and beartype",
    6: "Reshaping heads",
    7: "Masking",
    8: "From text to a Transformer",
    9: "Training",
    10: "Translating",
}

Shape = tuple[int, ...]


class Step(NamedTuple):
    """An operation that ran earlier, with the shapes before and after it."""

    name: str
    place: Place
    before: Shape
    after: Shape


def paragraphs(*texts: str) -> list[str]:
    """Indent and wrap each text, never breaking a line inside a shape or a piece of code."""
    glued = (re.sub(r"`[^`]*`|\([\d, -]*\)", _glue, text) for text in texts)
    wrapper = textwrap.TextWrapper(
        92,
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [wrapper.fill(text).replace("\0", " ") for text in glued]


def _glue(match: re.Match[str]) -> str:
    return match[0].replace(" ", "\0")


def advice(fix: str, chapter: int) -> list[str]:
    return paragraphs(f"Fix: {fix}", f"See chapter {chapter}, {CHAPTERS[chapter]}.")


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


@dataclass(eq=False, repr=False)
class Finding:
    """One likely mistake. `str()` gives the line, the shapes, the likely fix and the chapter."""

    rule: str
    problem: str
    fix: str
    chapter: int
    _place: Place
    _related: list[tuple[str, Place]] = field(default_factory=list)
    _withdrawn: bool = False

    @property
    def filename(self) -> str:
        return self._place.code.co_filename

    @property
    def line(self) -> int:
        return self._place.line

    def __str__(self) -> str:
        related = [f"  {label} {place}" for label, place in self._related]
        body = [*paragraphs(self.problem), *related, *advice(self.fix, self.chapter)]
        return "\n".join([str(self._place), *body])

    def __repr__(self) -> str:
        return f"<Finding {self.rule} at {self._place.label}>"


def withdraw(finding: Finding | None) -> None:
    """Take a finding back, because what the program did next shows that the line was meant."""
    if finding is not None:
        finding._withdrawn = True


def renewed(finding: Finding) -> Finding:
    """A finding to report now, even if it was taken back before."""
    return replace(finding, _withdrawn=False) if finding._withdrawn else finding


class Findings:
    """The findings of one `watch` block: at most one for a line, and none for a silenced line."""

    def __init__(self) -> None:
        self._by_line: dict[tuple[object, int], Finding] = {}

    def add(self, finding: Finding) -> None:
        earlier = self._by_line.get(finding._place.key)
        if earlier is not None and not earlier._withdrawn:
            return
        places = [finding._place, *(place for _, place in finding._related)]
        if not any(place.is_ignored for place in places):
            self._by_line[finding._place.key] = finding

    def standing(self) -> list[Finding]:
        return [finding for finding in self._by_line.values() if not finding._withdrawn]
