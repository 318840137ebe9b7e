"""BLEU and chrF, by sacreBLEU with its defaults."""

from collections.abc import Iterable
from dataclasses import dataclass

from shapebook.errors import ShapebookError
from shapebook.translator.corpus import Pair
from shapebook.translator.translator import Translator


@dataclass(frozen=True)
class Scores:
    """Scores from 0 to 100, each with the signature that says how sacreBLEU computed it.

    >>> print(Scores(41.23, 60.0, "nrefs:1", "nrefs:1"))
    BLEU 41.2  nrefs:1
    chrF 60.0  nrefs:1
    """

    bleu: float
    chrf: float
    bleu_signature: str
    chrf_signature: str

    def __str__(self) -> str:
        return (
            f"BLEU {self.bleu:.1f}  {self.bleu_signature}\n"
            f"chrF {self.chrf:.1f}  {self.chrf_signature}"
        )


def score(translations: list[str], references: list[str]) -> Scores:
    from sacrebleu import BLEU, CHRF  # here, so that translating does not wait for it

    bleu, chrf = BLEU(), CHRF()
    return Scores(
        bleu.corpus_score(translations, [references]).score,
        chrf.corpus_score(translations, [references]).score,
        str(bleu.get_signature()),
        str(chrf.get_signature()),
    )


def evaluate(translator: Translator, pairs: Iterable[Pair], beam: int = 4) -> Scores:
    """Translate each source, and score the results against the references as they stand.

    >>> pairs = [("I am very tired.", "Je suis très fatigué.")]
    >>> evaluate(Translator.load(), pairs).chrf > 80
    True
    """
    pairs = list(pairs)
    if not pairs:
        raise ShapebookError("there are no pairs to evaluate on")
    translations = translator.translate_lines([source for source, _ in pairs], beam)
    return score(translations, [reference for _, reference in pairs])
