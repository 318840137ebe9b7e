"""Notes for exceptions: the shapes lined up, the axis at fault, the fix, and any earlier cause."""

import re
import traceback
from types import FrameType

from torch import Tensor

from shapebook.debug import places
from shapebook.debug.calls import Call
from shapebook.debug.facts import Facts, Memory
from shapebook.debug.findings import Step, advice, paragraphs
from shapebook.debug.notes import axes, broadcasting, layers, products, vmap
from shapebook.debug.notes.note import EXPLAINERS, Note, lined_up
from shapebook.debug.places import Place

__all__ = ["axes", "broadcasting", "explain_call", "explain_traceback", "layers", "products"]

_HEADING = "shapebook.watch: "


def explain_call(error: Exception, call: Call) -> None:
    """Add a note to an error that a PyTorch operation raised."""
    note = vmap.refusal(call, str(error))
    for explain, operations in sorted(EXPLAINERS, key=lambda entry: entry[1] is None):
        if note is None and (operations is None or call.name in operations):
            note = explain(call, str(error))
            note = note and vmap.under_vmap(call, note)
    if note is not None:
        _attach(error, Place.of(places.reader(call.frame, call.home)), note, call.operands)


def explain_traceback(error: Exception, memory: Memory, home: str) -> None:
    """Add a note to an error from outside any operation, such as a module's own check."""
    stack = list(traceback.walk_tb(error.__traceback__))
    entry, place = error.__traceback__, None
    while entry is not None:
        code = entry.tb_frame.f_code
        if code.co_filename == home or places.owner(code.co_filename) == "reader":
            place = Place(code, entry.tb_lineno, entry.tb_lasti)
        entry = entry.tb_next
    if place is None:
        return
    frames, message = [frame for frame, _ in stack], str(error)
    if note := vmap.bad_arguments(frames, message) or layers.uneven_heads(frames[-1], message):
        _attach(error, place, note, [])
    elif _RANK_COMPLAINT.search(message):
        named = {name: memory[tensor] for name, tensor in _tensors_on_line(*stack[-1]).items()}
        if named:
            shapes = lined_up([(name, facts.shape) for name, facts in named.items()])
            problem = "This code expects another number of axes than it was given."
            fix = "add a missing batch axis with `unsqueeze(0)`, or drop one with `squeeze(dim)`."
            _attach(error, place, Note(shapes, problem, fix, 3), list(named.values()))


_RANK_COMPLAINT = re.compile(r"values to unpack|tuple index out of range|\d-?[dD]\b|[Tt]ype-check")


def _tensors_on_line(frame: FrameType, line: int) -> dict[str, Tensor]:
    """The tensor variables that a frame's line mentions, or else its tensor arguments."""
    variables = places.tensor_variables(frame)
    words = Place(frame.f_code, line, 0).names
    arguments = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    if not any(word in variables for word in words):
        words = list(arguments) if places.owner(frame.f_code.co_filename) == "plumbing" else []
    elif not {"shape", "size", "dim", "ndim"}.intersection(words):
        words = []
    return {word: variables[word] for word in words if word in variables}


def _attach(error: Exception, place: Place, note: Note, operands: list[Facts]) -> None:
    if any(text.startswith(_HEADING) for text in getattr(error, "__notes__", ())):
        return
    fix, chapter, cause = note.fix, note.chapter, []
    squeezed = next((facts.squeezed for facts in operands if facts.squeezed), None)
    if note.earlier is not None:
        cause = _earlier(note.earlier, f"turned {note.earlier.before} into {note.earlier.after}")
    elif squeezed is not None and squeezed.before == squeezed.after:
        cause = _earlier(squeezed, f"left {squeezed.before} as it was: that axis is not of size 1")
        fix = f"drop that axis by an index or a reduction, if it has to go. Otherwise, {fix}"
    elif squeezed is not None:
        effect = f"turned {squeezed.before} into {squeezed.after}, and so took the batch of one"
        cause = _earlier(squeezed, effect)
        fix, chapter = f"name the axis to drop, as in `squeeze(-1)`. Otherwise, {fix}", 3
    lines = [*note.shapes, *paragraphs(note.problem), *cause, *advice(fix, chapter)]
    error.add_note("\n".join([f"{_HEADING}{place}", *lines]))


def _earlier(step: Step, effect: str) -> list[str]:
    name = "indexing" if step.name == "getitem" else f"`{step.name}`"
    return [*paragraphs(f"Earlier, {name} {effect}:"), f"    {step.place}"]
