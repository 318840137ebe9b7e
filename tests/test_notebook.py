import pytest
import torch

from shapebook import ShapebookError
from shapebook.notebook import raises, start


def test_raises_fails_when_nothing_is_raised():
    with pytest.raises(AssertionError, match="raised nothing"), raises(ValueError):
        pass


def test_raises_lets_another_error_through():
    with pytest.raises(KeyError), raises(ValueError):
        raise KeyError


@pytest.mark.parametrize(("name", "cause"), [("cuda", "no CUDA device"), ("tpu", "cpu or cuda")])
def test_a_device_that_is_not_there_is_an_error(monkeypatch, name, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("SHAPEBOOK_DEVICE", name)
    with pytest.raises(ShapebookError, match=cause):
        start()
