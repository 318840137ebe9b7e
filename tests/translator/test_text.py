import random

import pytest

from shapebook.translator.text import MAX_PIECE_TOKENS, split_line
from shapebook.translator.tokenizer import normalise


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Smith paid $3.50.", "Did Dr. Who see it?", "Yes!"],
        ["Open example.com/a?b=1 now."],
        [],
    ],
)
def test_a_line_splits_into_its_sentences(shipped, sentences):
    assert split_line(" ".join(sentences), shipped.tokenizer) == sentences


@pytest.mark.parametrize("seed", range(20))
def test_the_pieces_fit_and_lose_nothing(shipped, seed):
    rng = random.Random(seed)
    words = ["cat", "dog,", "Why?", '"', "(a", "b)", "3.5", "😀", "。", "…", "U.S.", "end.", "\t"]
    line = " ".join(rng.choices(words[: rng.randint(1, 13)], k=rng.randint(1, 600)))
    pieces = split_line(line, shipped.tokenizer)
    assert " ".join(pieces) == normalise(line)
    assert all(0 < len(shipped.tokenizer.encode(piece)) <= MAX_PIECE_TOKENS for piece in pieces)
