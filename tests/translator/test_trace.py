import json
import math
from statistics import fmean

import pytest
import torch

from shapebook import draw
from shapebook.translator import (
    EOS,
    Config,
    Tokenizer,
    Transformer,
    Translator,
    beam_search,
    make_source,
)
from shapebook.translator.samples import sample_pairs
from shapebook.translator.trace import record

SENTENCES = ["When does the session start?", "I am very tired.", "Marie sees a red car.", ""]


@pytest.fixture(scope="module")
def shipped():
    translator = Translator.load()
    return translator.model.cpu().double(), translator.tokenizer


def searched(model, tokenizer, text, beam):
    (ids,) = beam_search(model, make_source([tokenizer.encode(text)]), beam)
    return ["<s>", *tokenizer.pieces(ids)]


@pytest.mark.parametrize("beam", [1, 2, 4])
@pytest.mark.parametrize("text", SENTENCES)
def test_it_ends_in_what_beam_search_returns(shipped, text, beam):
    assert record(*shipped, text, beam)["target"] == searched(*shipped, text, beam)


def test_it_does_for_random_models_that_stop_early_or_reach_the_limit():
    tokenizer = Tokenizer.train([english for english, _ in sample_pairs()[:20]], vocab=320)
    endings = set()
    for seed in range(12):
        torch.manual_seed(seed)
        config = Config(len(tokenizer), d_model=8, d_ff=8, encoder_layers=1, decoder_layers=1)
        model = Transformer(config).double().eval().requires_grad_(False)
        model.decoder_norm.bias += seed * model.embedding.weight[EOS]
        target = record(model, tokenizer, "I", beam=3)["target"]
        assert target == searched(model, tokenizer, "I", 3)
        endings.add(target[-1] == "</s>")
    assert endings == {True, False}


def test_every_beam_has_a_live_parent_and_every_live_beam_is_accounted_for(shipped):
    live = {()}
    for step in record(*shipped, SENTENCES[0])["beams"]:
        assert {tuple(tokens[:-1]) for tokens, _, _ in step} == live
        live = {tuple(tokens) for tokens, _, fate in step if fate == "live"}
    assert not live


def test_a_greedy_record_agrees_with_itself(shipped):
    steps = record(*shipped, SENTENCES[1], beam=1)
    pieces, chances = zip(*(choices[0] for choices in steps["next"]), strict=True)
    assert list(pieces) == steps["target"][1:]
    assert steps["beams"][-1][0][1] == pytest.approx(fmean(map(math.log, chances)))
    assert [sum(row) for row in steps["attention"]] == pytest.approx([1] * len(pieces))


def test_it_is_plain_data_that_can_be_drawn_and_leaves_no_hook(shipped):
    steps = json.loads(json.dumps(record(*shipped, SENTENCES[1]), allow_nan=False))
    assert "finished" in repr(draw.decoding({SENTENCES[1]: steps}))
    assert not any(module._forward_pre_hooks for module in shipped[0].modules())


def test_a_beam_below_one_is_refused(shipped):
    with pytest.raises(ValueError, match="beam must be at least 1"):
        record(*shipped, "Hello.", beam=0)
