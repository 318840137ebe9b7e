"""Lines of input to translate: their limit, and reading them as they arrive."""

from collections.abc import Iterator
from io import BufferedIOBase

from shapebook.errors import ShapebookError

MAX_LINE = 100_000  # characters
_CHUNK_BYTES = 32_768


def check_line(line: str, number: int) -> str:
    """Return the line, unless it is past the limit or holds bytes that were not UTF-8."""
    if len(line.removeprefix("\ufeff").removesuffix("\r")) > MAX_LINE:
        raise ShapebookError(f"line {number} is longer than the limit of {MAX_LINE:,} characters")
    try:
        line.encode()
    except UnicodeEncodeError:
        raise ShapebookError(f"line {number} is not valid UTF-8; save the text as UTF-8") from None
    return line


def arriving_lines(stream: BufferedIOBase) -> Iterator[list[str]]:
    """Yield the lines of a UTF-8 stream in groups, without waiting for more than has arrived.

    The lines before a faulty one are yielded, and then the error is raised.
    """
    rest, count = b"", 0
    while (chunk := stream.read1(_CHUNK_BYTES)) or rest:
        *whole, rest = (rest + (chunk or b"\n")).split(b"\n")
        lines: list[str] = []
        try:
            for line in whole:
                count += 1
                lines.append(check_line(line.decode(errors="surrogateescape"), count))
            # Refuse an endless line now. Its last character may be only partly here.
            check_line(rest.decode(errors="replace")[:-1], count + 1)
        except ShapebookError:
            if lines:
                yield lines
            raise
        if lines:
            yield lines
        if not chunk:
            return
