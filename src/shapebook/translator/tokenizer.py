"""Text to token ids and back, with SentencePiece."""

import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

import sentencepiece

from shapebook.translator.tokens import BOS, EOS, PAD, UNK

# Curly apostrophes become straight. Byte-order marks, soft hyphens and zero-width spaces go.
_APOSTROPHE, _INVISIBLE = re.compile("[’‘ʼ]"), re.compile("[\ufeff\u00ad\u200b]")


def normalise(text: str) -> str:
    """Give one spelling to text that reads the same, with single spaces and none at the ends."""
    text = _APOSTROPHE.sub("'", _INVISIBLE.sub("", text))
    return " ".join(unicodedata.normalize("NFC", text).split())


class Tokenizer:
    """One vocabulary of subwords for both languages, from a serialised SentencePiece model.

    A character that is not in the vocabulary is spelled in bytes, so nothing becomes `UNK`.

    >>> tokenizer = Tokenizer.train(["the cat", "le chat"], vocab=300)
    >>> tokenizer.decode(tokenizer.encode("the 🐈"))
    'the 🐈'
    """

    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.LoadFromSerializedProto(serialised)

    @classmethod
    def train(cls, sentences: Iterable[str], vocab: int) -> "Tokenizer":
        """Learn at most `vocab` tokens, of which 4 are special and 256 are bytes."""
        written = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=map(normalise, sentences),
            model_writer=written,
            model_type="bpe",
            vocab_size=vocab,
            hard_vocab_limit=False,
            byte_fallback=True,
            split_digits=True,
            normalization_rule_name="identity",
            pad_id=PAD,
            bos_id=BOS,
            eos_id=EOS,
            unk_id=UNK,
            num_threads=1,
            minloglevel=2,
        )
        return cls(written.getvalue())

    def __len__(self) -> int:
        return int(self._processor.get_piece_size())

    def encode(self, text: str) -> list[int]:
        """The ids of the text's subwords, without `BOS` or `EOS`."""
        return list(self._processor.encode(normalise(text)))

    def decode(self, ids: Sequence[int]) -> str:
        """The text that the ids spell. `PAD`, `BOS` and `EOS` spell nothing."""
        return str(self._processor.decode(list(ids)))

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Each id's own spelling, in which `▁` stands for a space."""
        return [self._processor.id_to_piece(token) for token in ids]
