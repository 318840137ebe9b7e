import itertools

import pytest
import torch

from shapebook.device import choose_device
from shapebook.translator import Config, Transformer, Translator


@pytest.fixture
def tiny():
    """Makes a random model whose likeliest token depends on the source and the whole prefix."""

    def make(seed, vocab=11):
        torch.manual_seed(seed)
        model = Transformer(Config(vocab, d_model=12, heads=3, d_ff=20, encoder_layers=2))
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                parameter.mul_(1 if "embedding" in name or "norm" in name else 4)
                parameter.add_(0.1 * torch.randn_like(parameter))
        return model.to(choose_device()).eval()

    return make


@pytest.fixture(scope="session")
def shipped():
    return Translator.load()


@pytest.fixture(scope="session")
def pairs():
    """A made-up language that spells numbers backwards."""
    words = ["zero", "one", "two", "three", "four", "five"]
    return [
        (" ".join(row), " ".join(word[::-1] + "é" for word in row))
        for row in itertools.product(words, repeat=3)
    ]
