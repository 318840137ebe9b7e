from collections import Counter

from shapebook.translator.samples import sample_pairs
from shapebook.translator.tokenizer import normalise


def test_the_pairs_are_distinct_and_clean():
    pairs = sample_pairs()
    assert len(set(pairs)) == len(pairs) > 300
    assert all(side and side == normalise(side) for pair in pairs for side in pair)


def test_many_sources_have_several_translations():
    counts = Counter(english for english, _ in sample_pairs())
    assert sum(count > 1 for count in counts.values()) > 50
