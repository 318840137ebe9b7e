import errno
import itertools
import os
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from shapebook import ShapebookError, Translator
from shapebook.translator import learning_curve, train
from shapebook.translator.training import learner, loop
from shapebook.translator.training.checkpoint import load_checkpoint
from shapebook.translator.training.data import own_data
from shapebook.translator.training.defaults import choose_recipe
from shapebook.translator.training.train import train_since


@pytest.fixture
def few(pairs, monkeypatch):
    """Few enough pairs that the defaults use dropout. Only a CPU repeats a run bit for bit."""
    monkeypatch.setenv("SHAPEBOOK_DEVICE", "cpu")
    return pairs[::7]


def before_step(monkeypatch, action):
    """Call `action(number, rate factor)` before each step of training."""
    step, numbers = learner.Learner.step, itertools.count(1)

    def wrapped(self, groups, rate):
        action(next(numbers), rate)
        return step(self, groups, rate)

    monkeypatch.setattr(learner.Learner, "step", wrapped)


def full_disk(_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("fault", ["ctrl-c", "full disk", "nan"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, few, monkeypatch, fault):
    unbroken = train(tmp_path / "a", few, steps=6, progress=False)
    assert unbroken.model.config.dropout > 0
    with monkeypatch.context() as patch:

        def strike(number, _):
            if number == 4 and fault == "ctrl-c":
                signal.raise_signal(signal.SIGINT)
            elif number == 4 and fault == "full disk":
                patch.setattr(os, "fsync", full_disk)
            elif number == 4:
                loss = learner.summed_loss
                patch.setattr(learner, "summed_loss", lambda *args: loss(*args) * torch.nan)

        before_step(patch, strike)
        patch.setattr(loop, "SAVE_SECONDS", 1e9 if fault == "ctrl-c" else 0)
        with pytest.raises((KeyboardInterrupt, ShapebookError), match=r"^$|No space|not finite"):
            train(tmp_path / "b", few, steps=6, progress=False)
    assert os.listdir(tmp_path / "b") == ["checkpoint.safetensors"]
    assert load_checkpoint(tmp_path / "b")[0].step == (4 if fault == "ctrl-c" else 3)
    for corpus, steps, cause in [(few[1:], 6, "another corpus"), (few, 7, "with --steps 6")]:
        with pytest.raises(ShapebookError, match=cause):
            train(tmp_path / "b", corpus, steps=steps, progress=False)
    (tmp_path / "b" / "checkpoint.safetensors.partial").write_text("what a kill leaves")
    train(tmp_path / "b", few, steps=6, progress=False)
    assert sorted(os.listdir(tmp_path / "a")) == sorted(os.listdir(tmp_path / "b"))
    for name in ("model.safetensors", "config.json"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


@pytest.mark.parametrize("stop", [3, 4, 5])
def test_a_run_resumes_before_at_and_in_its_review(tmp_path, few, monkeypatch, stop):
    corpus = [*few, ("otter", "loutre")]
    recipe = replace(choose_recipe(own_data(corpus), None, 8, torch.device("cpu")), review=0.5)
    monkeypatch.setattr("shapebook.translator.training.train.choose_recipe", lambda *_: recipe)
    with monkeypatch.context() as patch:
        rates = []
        before_step(patch, lambda _, rate: rates.append(rate))
        train(tmp_path / "a", corpus, steps=8, progress=False)
        assert rates[4:] == pytest.approx([rate / 2 for rate in rates[:4]])
    with monkeypatch.context() as patch:
        before_step(patch, lambda number, _: number == stop and signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "b", corpus, steps=8, progress=False)
    train(tmp_path / "b", corpus, steps=8, progress=False)
    a, b = ((tmp_path / name / "model.safetensors").read_bytes() for name in "ab")
    assert a == b


def test_training_learns_and_leaves_the_random_state(tmp_path, pairs):
    state = torch.get_rng_state()
    train(tmp_path, pairs, steps=30, progress=False)
    assert torch.equal(state, torch.get_rng_state())
    first, last = learning_curve(tmp_path)
    assert last["validation_loss"] < first["validation_loss"] < 3  # a guess costs 5.7


def test_the_schedule_decays_within_the_minutes(tmp_path, few, monkeypatch):
    rates = []  # on this clock, preparing takes 20 seconds and each step takes 2
    before_step(monkeypatch, lambda _, rate: rates.append(rate))
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: 20 + 2 * len(rates)))
    train_since(0, tmp_path, few, 1, None, False, False)
    assert 54 <= 20 + 2 * len(rates) <= 60
    assert (rates[0] < 0.1, max(rates), rates[-1] < 0.1) == (True, 1, True)


def test_a_model_is_replaced_only_when_asked(tmp_path, few):
    train(tmp_path, few, steps=1, progress=False)
    with pytest.raises(ShapebookError, match="already holds a model"):
        train(tmp_path, few, steps=2, progress=False)
    assert learning_curve(tmp_path)[-1]["step"] == 1
    returned = train(tmp_path, few, steps=2, overwrite=True, progress=False)
    assert learning_curve(tmp_path)[-1]["step"] == 2
    torch.testing.assert_close(
        returned.model.state_dict(), Translator.load(tmp_path).model.state_dict()
    )


def test_skipped_pairs_are_counted(tmp_path, few, caplog):
    unusable = [("", "a"), ("b", " "), ("one " * 500, "c"), ("d", "x" * 5000)]
    train(tmp_path, few + unusable, steps=1, progress=False)
    assert "skipped 4 pairs: 2 with an empty side, 2 longer" in caplog.text


def test_an_alphabet_of_thousands_trains(tmp_path):
    pairs = [(f"word {i}", "".join(chr(0x4E00 + 8 * i + j) for j in range(8))) for i in range(200)]
    tokenizer = train(tmp_path, pairs, steps=1, progress=False).tokenizer
    assert tokenizer.decode(tokenizer.encode(pairs[0][1])) == pairs[0][1]


@pytest.mark.parametrize(
    ("corpus", "options", "cause"),
    [
        ([("a", "b"), ("A!", "c")], {}, "too few pairs"),
        ([], {}, "too few pairs"),
        (None, {"minutes": float("nan")}, "minutes must be"),
        (None, {"steps": 0}, "steps must be"),
        (None, {"steps": 1, "minutes": 1}, "not both"),
    ],
)
def test_an_impossible_run_is_refused_before_it_writes(tmp_path, corpus, options, cause):
    with pytest.raises(ShapebookError, match=cause):
        train(tmp_path / "out", corpus, **options)
    assert not (tmp_path / "out").exists()


def test_more_data_and_more_time_get_a_larger_model():
    def width(count, minutes):
        data = own_data((f"{i}", "une phrase de longueur moyenne " * 8) for i in range(count))
        return choose_recipe(data, minutes, None, torch.device("cpu")).model.d_model

    assert width(100, 600) == width(30_000, 0.01) < width(5000, 600) < width(30_000, 600)
