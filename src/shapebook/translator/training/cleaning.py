"""Repairs to the two English-French corpora, for training only. References are never changed."""

import re

from shapebook.translator.corpus import Pair
from shapebook.translator.tokenizer import normalise

# "(FR)" marks the speaker's language on one side only; a stray dash or stop opens many lines.
_MARKUP = re.compile(r"\([A-Z]{2}\) ?|^[-–.,] ")
_ENGLISH_APOSTROPHE = re.compile(r"(?<=\w) ?' s\b")
_FRENCH_APOSTROPHE = re.compile(r"\b([cdjlmnst]|\w*qu|aujourd)' (?=\w)", re.IGNORECASE)
_LOST_LIGATURE = re.compile(r"\b(?:oe)?(?=uvr)|(?<=\bman)(?: |oe)(?=uvr)|(?<=\b[cs]) (?=urs?\b)")
_FRENCH_NAMES = {"Mary": "Marie", "John": "Jean", "Tom": "Thomas"}


def repair(english: str, french: str) -> Pair:
    english = _ENGLISH_APOSTROPHE.sub("'s", _MARKUP.sub("", normalise(english)))
    french = _FRENCH_APOSTROPHE.sub(r"\1'", _MARKUP.sub("", normalise(french)))
    if "uvr" in french or " ur" in french:
        french = _LOST_LIGATURE.sub("œ", french)
    for name, translated in _FRENCH_NAMES.items():  # a name should come through unchanged
        if name in english and translated not in english:
            french = re.sub(rf"\b{translated}\b", name, french)
    return english.strip(), french.strip()


def is_plausible(english: str, french: str) -> bool:
    """False where the lengths or the digits disagree, as they do in a misaligned pair."""
    if not (len(french) <= 2 * len(english) + 15 and len(english) <= 1.6 * len(french) + 10):
        return False
    return sorted(re.findall(r"\d", english)) == sorted(re.findall(r"\d", french))


def clean(pairs: list[Pair]) -> list[Pair]:
    return [pair for pair in (repair(*pair) for pair in pairs) if is_plausible(*pair)]
