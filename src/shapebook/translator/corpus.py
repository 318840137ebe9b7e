"""Sentence pairs: reading them from files, and splitting them by source sentence."""

import hashlib
import re
import unicodedata
from pathlib import Path

import charset_normalizer

from shapebook.errors import ShapebookError

Pair = tuple[str, str]


def decode_lines(data: bytes, name: str) -> list[str]:
    """The lines of a text file's bytes. Only a newline ends a line."""
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise ShapebookError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252")
    text = str(match)
    del match
    if not text or text.isspace():
        raise ShapebookError(f"{name} is empty: it has 0 lines of text")
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return [line.removesuffix("\r") for line in lines]


def read_lines(path: Path) -> list[str]:
    try:
        return decode_lines(path.read_bytes(), str(path))
    except OSError as error:
        raise ShapebookError(f"cannot read {path}: {error.strerror}") from error


def align(sources: list[str], targets: list[str], names: tuple[object, object]) -> list[Pair]:
    if len(sources) != len(targets):
        raise ShapebookError(
            f"{names[0]} has {len(sources)} lines but {names[1]} has {len(targets)}; "
            "they must match line for line"
        )
    return list(zip(sources, targets, strict=True))


def read_aligned(source: str | Path, target: str | Path) -> list[Pair]:
    """Pair line n of one file with line n of the other.

    The files may be in UTF-8, UTF-16 or Windows-1252, with either kind of line ending.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.en").write_text("Hello.\\n")
    ...     _ = Path(folder, "a.fr").write_text("Bonjour.\\n")
    ...     read_aligned(Path(folder, "a.en"), Path(folder, "a.fr"))
    [('Hello.', 'Bonjour.')]
    """
    return align(read_lines(Path(source)), read_lines(Path(target)), (source, target))


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")


def _unquote(pairs: list[Pair]) -> list[Pair]:
    """Undo a spreadsheet's quoting, where it is no quotation: every cell, or doubled quotes."""
    every = all(_is_quoted(cell) for pair in pairs for cell in pair if cell)

    def plain(cell: str) -> str:
        wrapped = _is_quoted(cell) and (every or '""' in cell)
        return cell[1:-1].replace('""', '"') if wrapped else cell

    return [(plain(source), plain(target)) for source, target in pairs]


def read_pairs(path: str | Path) -> list[Pair]:
    """Read a source, a tab and a target from each line. Further columns are ignored.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "pairs.tsv").write_text("Hello.\\tBonjour.\\ta note\\n")
    ...     read_pairs(Path(folder, "pairs.tsv"))
    [('Hello.', 'Bonjour.')]
    """
    pairs, faulty = [], []
    for number, line in enumerate(read_lines(Path(path)), start=1):
        source, tab, rest = line.partition("\t")
        if not tab and line.strip():
            faulty.append(number)
        pairs.append((source, rest.partition("\t")[0]))
    if faulty:
        more = f" and {len(faulty) - 5} more" if len(faulty) > 5 else ""
        lines = ", ".join(f"line {number}" for number in faulty[:5])
        raise ShapebookError(f"{path} has no tab between source and target on {lines}{more}")
    return _unquote(pairs)


def fingerprint(source: str) -> int:
    """A number that depends on a sentence's letters and digits alone, whatever their case."""
    letters = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", source).casefold())
    return int(hashlib.sha256(letters.encode()).hexdigest()[:8], 16)


def split_of(source: str) -> str:
    """Whether a source sentence, with all its translations, is for test, validation or training.

    >>> split_of("I am very tired."), split_of("i am very tired")
    ('train', 'train')
    """
    return {0: "test", 1: "validation"}.get(fingerprint(source) % 100, "train")
