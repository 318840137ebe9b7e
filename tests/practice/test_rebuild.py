"""Chapter 10's last exercises: the shipped weights translate through the reader's own code."""

import json
import runpy
from pathlib import Path

import pytest
import torch

from shapebook.practice import checker
from shapebook.translator import Translator, make_source

CHAPTER = Path(__file__).parents[2] / "chapters" / "10-translating.ipynb"
ANSWERS = runpy.run_path(str(Path(__file__).parent / "answers" / "translating.py"))["ANSWERS"]
PIECES = ["split_heads", "padding_mask", "causal_mask", "attend", "beam_step"]
LINES = ["When does the session start?", "Thank you."]


@pytest.fixture
def your_code(monkeypatch):
    """The chapter's context manager, for a reader who has solved nothing yet."""
    monkeypatch.setattr(checker, "_solved", {})
    sources = ["".join(cell["source"]) for cell in json.loads(CHAPTER.read_text("utf-8"))["cells"]]
    namespace = {"torch": torch, "solved": checker.solved}
    exec(next(source for source in sources if "def your_code" in source), namespace)
    return namespace["your_code"]


def work(translator):
    """Beam search with a cache on a padded batch, and one pass with no cache."""
    source = make_source([translator.tokenizer.encode(line) for line in LINES])
    return translator.translate_lines(LINES), translator.model.cpu()(source, source)


def test_right_answers_are_used_change_nothing_and_are_taken_out_again(your_code):
    translator = Translator.load()
    lines, logits = work(translator)
    for name in PIECES:
        assert checker.check(f"translating.{name}", ANSWERS[name][0]).passed
    with your_code() as used:
        your_lines, your_logits = work(translator)
    assert your_lines == lines
    torch.testing.assert_close(your_logits, logits, atol=1e-3, rtol=0)
    calls = [used[name].call_count for name in PIECES]
    assert all(calls)
    work(translator)
    assert [used[name].call_count for name in PIECES] == calls


def test_a_wrong_answer_is_not_put_in(your_code):
    checker.check("translating.split_heads", ANSWERS["split_heads"][1]["viewed before"])
    with your_code() as used:
        assert used == {}
