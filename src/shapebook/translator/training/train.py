"""Start or resume a run, and turn it into a model folder."""

import logging
import math
import time
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from shapebook.device import choose_device
from shapebook.errors import ShapebookError
from shapebook.translator.corpus import Pair
from shapebook.translator.folder import (
    CHECKPOINT,
    CONFIG,
    CURVE,
    TOKENIZER,
    WEIGHTS,
    save_model,
    write_files,
)
from shapebook.translator.model import Transformer
from shapebook.translator.training import processes
from shapebook.translator.training.checkpoint import Run, load_checkpoint, restore
from shapebook.translator.training.data import Data, own_data, shipped_data
from shapebook.translator.training.defaults import choose_recipe
from shapebook.translator.training.learner import Learner
from shapebook.translator.training.loop import run_loop
from shapebook.translator.training.recipe import SHIPPED, Recipe
from shapebook.translator.translator import Translator

log = logging.getLogger("shapebook")

DEFAULT_MINUTES = 10.0


def train(
    out: str | Path,
    pairs: Iterable[Pair] | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Translator:
    """Train a translator on (source, target) pairs, and write its model folder to `out`.

    The run lasts `minutes` (10 by default) or `steps`. Without `pairs`, this is the shipped
    recipe on Tatoeba and Europarl. After an interruption the same call resumes. A finished
    model in `out` is replaced only with `overwrite`.

    >>> import tempfile
    >>> pairs = [("one", "un"), ("two", "deux"), ("three", "trois")]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     train(folder, pairs, steps=2, progress=False).model.config.d_model
    64
    """
    return train_since(time.monotonic(), Path(out), pairs, minutes, steps, overwrite, progress)


def train_since(
    started: float,
    folder: Path,
    pairs: Iterable[Pair] | None,
    minutes: float | None,
    steps: int | None,
    overwrite: bool,
    progress: bool,
) -> Translator:
    """`train`, with the minutes counted from `started`."""
    _check_length(minutes, steps)
    _check_folder(folder, overwrite)
    device = choose_device()
    data = shipped_data() if pairs is None else own_data(pairs)
    write_files(folder, {})  # fail now, rather than at the first save
    # The caller keeps its random state, and its default device does not reach the loop.
    with processes.joined(device), torch.random.fork_rng(), torch.device("cpu"):
        if pairs is None and minutes is None:
            recipe = replace(SHIPPED, steps=steps or SHIPPED.steps)
        else:
            recipe = choose_recipe(
                data, None if steps else minutes or DEFAULT_MINUTES, steps, device
            )
        run, tensors = processes.from_first(lambda: _open_run(folder, data, recipe, overwrite))
        data.drop_long_pairs(run.tokenizer)
        torch.manual_seed(run.recipe.seed)
        learner = Learner(Transformer(run.recipe.model).to(device), run.recipe)
        if tensors:
            restore(learner, run, tensors)
        facts = {
            "pairs": sum(len(corpus.pairs) for corpus in data.corpora),
            "parameters": sum(parameter.numel() for parameter in learner.model.parameters()),
        }
        log.info("training %(parameters)d parameters on %(pairs)d pairs", facts)
        words = data.translated_words() if pairs is None else None  # the stand-ins are English
        with torch.enable_grad():
            run_loop(run, learner, data, folder, started, progress)
        learner.model.half().float().zero_grad()  # what the folder will give back
        if processes.rank() == 0:
            training = {**facts, "corpus_sha256": run.corpus, "recipe": asdict(run.recipe)}
            save_model(folder, learner.model, run.tokenizer, words, training, run.curve)
            for path in folder.glob(f"{CHECKPOINT}*"):  # with any part that a kill left behind
                path.unlink()
    translator = Translator(learner.model, run.tokenizer)
    translator._words = words
    return translator


def _check_length(minutes: float | None, steps: int | None) -> None:
    if minutes is not None and steps is not None:
        raise ShapebookError("give minutes or steps, not both")
    if minutes is not None and not 0 < minutes < math.inf:
        raise ShapebookError(f"minutes must be a number above 0, not {minutes}")
    if steps is not None and not (isinstance(steps, int) and steps > 0):
        raise ShapebookError(f"steps must be a whole number above 0, not {steps}")


def _check_folder(folder: Path, overwrite: bool) -> None:
    taken = any((folder / name).exists() for name in (CONFIG, WEIGHTS, TOKENIZER, CURVE))
    if taken and not overwrite and not (folder / CHECKPOINT).exists():
        raise ShapebookError(
            f"{folder} already holds a model; choose another folder, or pass --overwrite"
        )


def _open_run(
    folder: Path, data: Data, recipe: Recipe, overwrite: bool
) -> tuple[Run, dict[str, Tensor]]:
    """The unfinished run in the folder if it is this one, or else a new run with no tensors."""
    corpus = data.digest()
    if (folder / CHECKPOINT).exists():
        run, tensors = load_checkpoint(folder)
        same_length = (run.recipe.steps, run.recipe.minutes) == (recipe.steps, recipe.minutes)
        if run.corpus == corpus and same_length:
            log.info("resuming from step %d", run.step)
            return run, tensors
        if not overwrite:
            length = f"--steps {run.recipe.steps}" if run.recipe.steps else ""
            length = length or f"--minutes {run.recipe.minutes:g}"
            raise ShapebookError(
                f"{folder} holds an unfinished run "
                + ("on another corpus" if run.corpus != corpus else f"with {length}")
                + "; repeat its command to resume it, or pass --overwrite to start again"
            )
    tokenizer = data.train_tokenizer(recipe.model.vocab)
    recipe = replace(recipe, model=replace(recipe.model, vocab=len(tokenizer)))
    return Run(recipe, tokenizer, corpus), {}
