import io
import random

import pytest

from shapebook import ShapebookError
from shapebook.lines import MAX_LINE, arriving_lines


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(random.Random(self.tell()).randint(1, 9))


@pytest.mark.parametrize("ending", ["", "\n"])
def test_only_a_newline_ends_a_line_however_the_bytes_arrive(ending):
    lines = ["é😀 a\u2028b", "", "c\x0bd\re\x85f", "", "last"]
    stream = Trickle(("\n".join(lines) + ending).encode())
    assert [line for group in arriving_lines(stream) for line in group] == lines


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(b"caf\xe9", "line 2 is not valid UTF-8"), (b"a" * (MAX_LINE + 1), "line 2 is longer")],
    ids=["encoding", "length"],
)
def test_the_lines_before_a_faulty_one_are_kept(bad, cause):
    groups = arriving_lines(io.BytesIO(b"fine\n" + bad + b"\nmore\n"))
    assert next(groups) == ["fine"]
    with pytest.raises(ShapebookError, match=cause):
        next(groups)


def test_an_endless_line_is_refused_without_reading_on():
    stream = io.BytesIO(b"a" * (20 * MAX_LINE))
    with pytest.raises(ShapebookError, match="line 1 is longer"):
        list(arriving_lines(stream))
    assert stream.tell() < 2 * MAX_LINE


def test_the_limit_counts_characters():
    line = "é" * MAX_LINE
    assert list(arriving_lines(io.BytesIO(line.encode() + b"\r\n"))) == [[line + "\r"]]
