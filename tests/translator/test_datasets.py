import functools
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

import pytest

from shapebook import ShapebookError
from shapebook.translator import datasets, split_of
from shapebook.translator.corpus import fingerprint
from shapebook.translator.training.data import shipped_data

TATOEBA = [(f"Sentence {i}.", f"Phrase {i}.") for i in range(400)]
EUROPARL = [(f"Motion {i}.", f"Motion {i}.") for i in range(400)]
EUROPARL += [(english.upper(), french) for english, french in TATOEBA] + [("", "Vide.")]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves both archives on this machine, with an empty cache. Gives the served folder."""
    served = tmp_path / "served"
    served.mkdir()
    with zipfile.ZipFile(served / "fra-eng.zip", "w") as archive:
        archive.writestr("fra-eng/fra.txt", "".join(f"{a}\t{b}\n" for a, b in TATOEBA))
    with tarfile.open(served / "fr-en.tgz", "w:gz") as archive:
        for side, lines in zip(("en", "fr"), zip(*EUROPARL, strict=True), strict=True):
            data = "".join(f"{line}\n" for line in lines).encode()
            member = tarfile.TarInfo(f"europarl-v7.fr-en.{side}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        for corpus, name in [("TATOEBA", "fra-eng.zip"), ("EUROPARL", "fr-en.tgz")]:
            digest = hashlib.sha256((served / name).read_bytes()).hexdigest()
            url = f"http://127.0.0.1:{httpd.server_port}/{name}"
            monkeypatch.setattr(datasets, f"{corpus}_URL", url)
            monkeypatch.setattr(datasets, f"{corpus}_HASH", digest)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SHAPEBOOK_DATA", raising=False)
        monkeypatch.setattr(datasets.pooch, "os_cache", lambda name: tmp_path / "cache")
        yield served
        httpd.shutdown()


def test_a_corpus_is_downloaded_once(server):
    expected = [pair for pair in TATOEBA if split_of(pair[0]) == "train"]
    assert datasets.tatoeba("train") == expected
    (server / "fra-eng.zip").unlink()
    assert datasets.tatoeba("train") == expected


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_a_failed_download_says_which_file_to_put_where(server, damage):
    damage(server / "fra-eng.zip")
    with pytest.raises(ShapebookError, match=r"fra-eng/fra.txt from http.* in .*cache.tatoeba"):
        datasets.tatoeba("train")


def test_a_data_folder_is_never_replaced_by_a_download(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEBOOK_DATA", str(tmp_path / "mine"))
    with pytest.raises(ShapebookError, match=r"there is no .*fra\.txt"):
        datasets.tatoeba("test")


def test_no_held_out_sentence_is_trained_on_from_any_corpus(server, tmp_path):
    folder = tmp_path / "cache" / "europarl"
    folder.mkdir(parents=True)
    (folder / "test.en").write_text("motion 7\nSentence 8!\n")
    (folder / "test.fr").write_text("a\nb\n")
    data = shipped_data()
    trained = {fingerprint(english) for corpus in data.corpora for english, _ in corpus.pairs}
    allowed = {fingerprint(e) for e, _ in TATOEBA + EUROPARL if e and split_of(e) == "train"}
    assert allowed - trained == {fingerprint("Motion 7."), fingerprint("Sentence 8.")}
    assert trained < allowed
    assert {split_of(english) for english, _ in data.validation} == {"validation"}
