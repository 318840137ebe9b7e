import random

import pytest
import torch
from torch import nn

from shapebook.translator import BOS, Translator, beam_search, greedy_search, make_source, search
from shapebook.translator.samples import sample_pairs
from shapebook.translator.tuned import TunedDecoding, suits


def random_source(rng, batch, padded=True):
    lengths = [rng.randint(1, 7) if padded else 4 for _ in range(batch)]
    return make_source([rng.choices(range(4, 23), k=length) for length in lengths])


@torch.inference_mode()
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("beam", [1, 3, 14])
@pytest.mark.parametrize("batch", [1, 5, 24])
def test_it_scores_as_the_model_does_while_beams_move_and_sentences_leave(
    tiny, batch, beam, padded
):
    rng, model = random.Random(batch * beam), tiny(batch, vocab=23).cpu().double()
    source = random_source(rng, batch, padded)
    plain, tuned = search.Decoding(model, source), TunedDecoding(model, source)
    last, width = torch.full((batch,), BOS), 1
    for _ in range(6):
        torch.testing.assert_close(tuned.shortlist(last, beam), tuple(plain.shortlist(last, beam)))
        kept = [i for i in range(len(last) // width) if rng.random() < 0.85] or [0]
        parents = torch.tensor(
            [[i * width + rng.randrange(width) for _ in range(beam)] for i in kept]
        )
        plain.select(parents)
        tuned.select(parents)
        last, width = torch.tensor(rng.choices(range(4, 23), k=parents.numel())), beam
    assert tuned.likeliest(last).tolist() == plain.likeliest(last).tolist()


@pytest.mark.parametrize("find", [greedy_search, beam_search])
@pytest.mark.parametrize("seed", range(3))
def test_a_search_finds_the_same_either_way(tiny, monkeypatch, find, seed):
    model, source = tiny(seed, vocab=23).cpu(), random_source(random.Random(seed), 20)
    assert suits(model)
    tuned = find(model, source)
    monkeypatch.setattr(search, "suits", lambda model: False)
    assert find(model, source) == tuned


ALTERATIONS = {
    "hook": lambda model: model.decoder[0].feed_norm.register_forward_hook(lambda *_: None),
    "pre-hook": lambda model: model.decoder[1].register_forward_pre_hook(lambda *_: None),
    "new module": lambda model: setattr(model.decoder[0], "feed_forward", nn.Tanh().eval()),
    "no bias": lambda model: setattr(model.decoder[0].feed_forward.widen, "bias", None),
    "training": lambda model: model.train(),
    "bfloat16": lambda model: model.bfloat16(),
}


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_model_is_searched_through_its_own_modules(tiny, monkeypatch, name):
    model = tiny(0).cpu()
    ALTERATIONS[name](model)
    monkeypatch.delattr(search, "TunedDecoding")
    assert len(greedy_search(model, make_source([[5, 6]]), limit=1)[0]) == 1


@pytest.mark.parametrize("find", [greedy_search, beam_search])
def test_the_shipped_model_finds_the_same_in_a_batch_of_several_parts(monkeypatch, find):
    translator = Translator.load()
    english = list(dict(sample_pairs()))[: 140 if find is greedy_search else 40]
    source = make_source([translator.tokenizer.encode(text) for text in english]).cpu()
    model = translator.model.cpu()
    tuned = find(model, source, limit=6)
    monkeypatch.setattr(search, "suits", lambda model: False)
    assert find(model, source, limit=6) == tuned
