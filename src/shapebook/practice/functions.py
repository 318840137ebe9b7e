"""Checking a function: try it, recognise its mistake, and find the smallest input that shows it."""

import itertools
from dataclasses import replace

import torch

from shapebook.practice import reading
from shapebook.practice.declare import Exercise, Function
from shapebook.practice.diagnose import guess, observation
from shapebook.practice.inputs import Case, Inputs, axis_names
from shapebook.practice.outcome import Fault, Outcome, compare, misplaced, run, tensors
from shapebook.practice.report import Report

CPU = torch.device("cpu")
NEXT_STEP = {
    "write": "Write the function and run the cell again.",
    "fix": "Find the bug, fix it and run the cell again.",
    "loop": "Rewrite the function without its loop and run the cell again.",
}


class Trial:
    """One answer to one exercise."""

    def __init__(self, exercise: Exercise, answer: Function) -> None:
        self.exercise, self.answer = exercise, answer
        self.inputs = Inputs(exercise)
        self.device = torch.get_default_device()

    def report(self) -> Report:
        if reading.untouched(self.answer, self.exercise.starter):
            return Report("not attempted", NEXT_STEP[self.exercise.kind])
        cases = self.inputs.cases()
        tried = [(case, *self.attempt(case)) for case in cases]
        if any(fault for _, _, fault in tried):
            return self.explain(tried)
        if broken := self.broken_rule(cases[0]):
            return Report("wrong", "The results are right, but not the method.", diagnosis=broken)
        return Report("correct", "It gives the right result on every input.")

    def attempt(self, case: Case) -> tuple[Outcome, Fault | None]:
        right = run(self.exercise.reference, self.inputs, case, self.device)
        if right.error is not None:
            raise RuntimeError(f"the reference fails for {dict(case.sizes)}: {right.error}")
        # On CUDA a bad index ruins the whole process, so the CPU gets to object to it first.
        yours = run(self.answer, self.inputs, case, CPU)
        if self.device != CPU and "out of " not in str(yours.error):
            yours = run(self.answer, self.inputs, case, self.device)
        return yours, compare(yours, right, self.exercise) or misplaced(yours, right)

    def alike(self, yours: Outcome, mistake: Function, case: Case) -> bool | None:
        """Whether a known mistake does what the answer did. None where errors leave it open."""
        theirs = run(mistake, self.inputs, case, CPU)  # on the CPU, where a bad index is harmless
        if yours.error is not None and theirs.error is not None:
            return sorted(str(yours.error)) == sorted(str(theirs.error)) or None
        if yours.error is not None or theirs.error is not None:
            return False if case.layout == "contiguous" else None
        return not compare(yours, theirs, self.exercise) and not compare(
            theirs, yours, self.exercise
        )

    def recognise(self, tried: list[tuple[Case, Outcome, Fault | None]]) -> str | None:
        """The known mistake that behaves like the answer on every input, and fails as it does."""
        best, most = None, 0
        for sentence, mistake in self.exercise.mistakes.items():
            matches = 0
            for case, yours, fault in tried:
                alike = self.alike(yours, mistake, case)
                if alike is False and case.layout == "contiguous":
                    break
                matches += bool(alike and fault)
            else:
                if matches > most:
                    best, most = sentence, matches
        return best

    def explain(self, tried: list[tuple[Case, Outcome, Fault | None]]) -> Report:
        failures = [(case, yours, fault) for case, yours, fault in tried if fault]
        sentence = self.recognise(tried)
        case, yours, fault = failures[0]
        strided = all(failed.layout != "contiguous" for failed, _, _ in failures)
        # A guess is made on the first failure, whose distinct sizes leave least to coincidence.
        diagnosis = sentence or guess(fault, strided, self.exercise.tolerance)
        for smaller in itertools.islice(self.inputs.smaller(case), 600):
            outcome, found = self.attempt(smaller)
            if found and (
                self.alike(outcome, self.exercise.mistakes[sentence], smaller) is not False
                if sentence
                else found.aspect == fault.aspect
                and guess(found, strided, self.exercise.tolerance) == diagnosis
            ):
                case, yours, fault = smaller, outcome, found
                break
        return self.show(case, yours, fault, diagnosis)

    def show(self, case: Case, yours: Outcome, fault: Fault, diagnosis: str) -> Report:
        arguments = self.inputs.build(case, CPU)
        axes = {name: axis_names(note) for name, note in self.inputs.annotations.items()}
        summary, results = observation(fault), {"Yours": fault.yours, "Right": fault.right}
        if fault.aspect == "error":
            line = reading.error_line(self.answer, fault.yours)
            summary = f"Your code stopped at {line}\n{summary}" if line else summary
            del results["Yours"]
        if fault.aspect == "changed":
            axes["Right"] = axes[fault.place.strip("`")]
        elif fault.place == "your result":
            axes["Right"] = axis_names(self.inputs.returns)
        notes = [
            f"`{name}` is a slice here: its offset is {item.storage_offset()}."
            if item.is_contiguous()
            else f"`{name}` is not contiguous here: its strides are {item.stride()}."
            for name, value in arguments.items()
            for item in itertools.islice(tensors(value), 1)
            if item.storage_offset() or not item.is_contiguous()
        ]
        if yours.printed:
            notes.append(f"On this input your code printed:\n{yours.printed[:1000].rstrip()}")
        tolerance = self.exercise.tolerance
        return Report("wrong", summary, diagnosis, notes, arguments, results, axes, tolerance)

    def broken_rule(self, case: Case) -> str | None:
        """What the answer does that the exercise rules out, or omits that it asks for."""
        names = reading.names(self.answer)
        for name in self.exercise.avoids:
            if name in names:
                return f"This exercise is to be done without `{name}`."
        for name in self.exercise.uses:
            if name not in names:
                return f"This exercise is to be done with `{name}`."
        if self.exercise.kind != "loop":
            return None
        if line := reading.loop_line(self.answer):
            return f"A Python loop remains, at {line}. Let one operation run along that axis."
        larger = [{axis: size + more for axis, size in case.sizes.items()} for more in (0, 2, 4)]
        plans = [replace(case, sizes=sizes) for sizes in larger]
        counts = [self.steps(plan) for plan in plans if self.inputs.allows(plan)]
        if len(counts) > 1 and all(a < b for a, b in itertools.pairwise(counts)):
            return (
                "A Python loop remains in disguise, as `map`, `sum` or recursion: "
                "larger inputs take more steps."
            )
        return None

    def steps(self, case: Case) -> int:
        counter = reading.CountSteps()

        def counted(*arguments: object) -> None:
            with counter:
                self.answer(*arguments)

        run(counted, self.inputs, case, self.device)
        return counter.count
