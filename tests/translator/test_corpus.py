import pytest

from shapebook import ShapebookError
from shapebook.translator import read_aligned, read_pairs, split_of

PAIRS = [("It’s my sister.", "C’est ma sœur."), ("Summer costs €5.", "L'été coûte 5 €.")] * 3


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    def write(name, lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding, newline=newline)
        return tmp_path / name

    assert read_pairs(write("p", [f"{a}\t{b}\tcredit" for a, b in PAIRS])) == PAIRS
    english, french = zip(*PAIRS, strict=True)
    assert read_aligned(write("en", english), write("fr", french)) == PAIRS


def test_a_spreadsheets_quoting_is_undone_and_plain_quotes_are_kept(tmp_path):
    (tmp_path / "p").write_text('"Say ""hi""."\tDis salut.\n"Why?" "So."\t"Oui."\n')
    expected = [('Say "hi".', "Dis salut."), ('"Why?" "So."', '"Oui."')]
    assert read_pairs(tmp_path / "p") == expected


def test_a_file_with_every_cell_quoted(tmp_path):
    (tmp_path / "p").write_text("".join(f'"{a}"\t"{b}"\n' for a, b in PAIRS), "utf-8")
    assert read_pairs(tmp_path / "p") == PAIRS


def test_only_a_newline_ends_a_line(tmp_path):
    (tmp_path / "p").write_text("one\u2028more\tun\x0cde plus", "utf-8")
    assert read_pairs(tmp_path / "p") == [("one\u2028more", "un\x0cde plus")]


@pytest.mark.parametrize(
    ("text", "cause"), [("", "is empty"), ("a\tb\nc d\ne\tf\ng\n", "line 2, line 4")]
)
def test_a_faulty_file_is_named(tmp_path, text, cause):
    (tmp_path / "p").write_text(text)
    with pytest.raises(ShapebookError, match=cause):
        read_pairs(tmp_path / "p")


def test_unequal_files_are_named_with_their_counts(tmp_path):
    (tmp_path / "en").write_text("a\nb\nc\n")
    (tmp_path / "fr").write_text("a\nb\n")
    with pytest.raises(ShapebookError, match=r"en has 3 lines but .*fr has 2"):
        read_aligned(tmp_path / "en", tmp_path / "fr")


def test_the_split_ignores_case_and_punctuation_and_holds_out_about_one_in_a_hundred():
    splits = [split_of(f"Sentence number {i}.") for i in range(5000)]
    assert splits == [split_of(f"ＳENTENCE, number_{i}") for i in range(5000)]
    assert 30 < splits.count("test") < 70
    assert 30 < splits.count("validation") < 70
