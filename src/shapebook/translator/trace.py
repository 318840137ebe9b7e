"""One translation recorded step by step, as plain data for `draw.decoding`."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from shapebook.masks import causal_mask
from shapebook.shapes import unchecked
from shapebook.translator.batches import make_source
from shapebook.translator.model import Transformer
from shapebook.translator.search import beam_step, length_limits
from shapebook.translator.tokenizer import Tokenizer
from shapebook.translator.tokens import BOS, EOS, NEVER_WRITTEN

Hypothesis = tuple[list[int], float, str]  # its tokens, their mean log-probability, and its fate
CHOICES = 3  # how many of the likeliest next tokens are kept for each step


@torch.inference_mode()
@unchecked()
def record(model: Transformer, tokenizer: Tokenizer, text: str, beam: int = 4) -> dict[str, Any]:
    """Translate one sentence as `beam_search` does, and keep what happened at every step.

    `source` and `target` are the pieces of the sentence and of the winning translation. `mask`,
    `attention` (the last layer's, averaged over its heads) and `next` have a row for each of the
    winner's steps. `beams` lists each step's hypotheses, with their log-probability per token.

    >>> from shapebook.translator import Translator
    >>> translator = Translator.load()
    >>> steps = record(translator.model, translator.tokenizer, "Thank you.")
    >>> steps["target"][0], len(steps["next"]) == len(steps["target"]) - 1
    ('<s>', True)
    """
    if beam < 1:
        raise ValueError(f"beam must be at least 1, not {beam}")
    source = make_source([tokenizer.encode(text)], model.embedding.weight.device)
    history = _search(model, source, beam)
    finished = [(score, ids) for step in history for ids, score, f in step if f == "finished"]
    target = [BOS, *max(finished)[1]]
    logits, attention = _replay(model, source, source.new_tensor([target[:-1]]))
    chances, choices = _log_probs(logits).exp().topk(CHOICES, dim=1)
    return {
        "source": tokenizer.pieces(source[0].tolist()),
        "target": tokenizer.pieces(target),
        "mask": causal_mask(len(target) - 1).tolist(),
        "attention": attention.tolist(),
        "next": [
            list(zip(tokenizer.pieces(ids), row, strict=True))
            for ids, row in zip(choices.tolist(), chances.tolist(), strict=True)
        ],
        "beams": [
            [(tokenizer.pieces(ids), score, fate) for ids, score, fate in step] for step in history
        ],
    }


def _log_probs(logits: Float[Tensor, "rows vocab"]) -> Float[Tensor, "rows vocab"]:
    never = torch.tensor(NEVER_WRITTEN, device=logits.device)
    return logits.index_fill(1, never, -torch.inf).log_softmax(dim=1)


def _search(
    model: Transformer, source: Int[Tensor, "1 source"], beam: int
) -> list[list[Hypothesis]]:
    """The hypotheses of every step. A beam with no child is listed with its best, as dropped."""
    (limit,) = length_limits(model, source, None)
    memory, source_mask = model.encode(source)
    memory, source_mask = memory.expand(beam, -1, -1), source_mask.expand(beam, -1, -1)
    tokens, scores = source.new_full((beam, 1), BOS), memory.new_full((beam,), -torch.inf)
    scores[0] = 0
    history: list[list[Hypothesis]] = []
    finished: list[float] = []
    for length in range(1, limit + 1):
        log_probs = _log_probs(model.project(model.decode(tokens, memory, source_mask)[:, -1]))
        kept, parents, last = (part[0] for part in beam_step(scores[None], log_probs[None]))
        step: list[Hypothesis] = []
        for score, row, token in zip(kept.tolist(), parents.tolist(), last.tolist(), strict=True):
            fate = "finished" if token == EOS or length == limit else "live"
            step.append(([*tokens[row, 1:].tolist(), token], score / length, fate))
        for row in set(range(beam)) - set(parents.tolist()):
            best, token = (scores[row] + log_probs[row]).max(dim=0)
            step.append(([*tokens[row, 1:].tolist(), int(token)], float(best) / length, "dropped"))
        step = sorted((h for h in step if h[1] > -torch.inf), key=lambda h: -h[1])
        finished += [score for _, score, fate in step if fate == "finished"]
        horizon = limit if len(finished) < beam else length
        hope = max((s * (length / horizon) for _, s, f in step if f == "live"), default=-torch.inf)
        if hope <= max(finished, default=-torch.inf):
            history.append([(ids, s, "dropped" if f == "live" else f) for ids, s, f in step])
            break
        history.append(step)
        tokens = torch.cat([tokens[parents], last[:, None]], dim=1)
        scores = kept.masked_fill(last == EOS, -torch.inf)
    return history


def _replay(
    model: Transformer, source: Int[Tensor, "1 source"], target_in: Int[Tensor, "1 target"]
) -> tuple[Float[Tensor, "target vocab"], Float[Tensor, "target source"]]:
    """The logits and the last cross-attention of every step, from one teacher-forced pass."""
    maps = []
    attention = model.decoder[-1].get_submodule("cross_attention")
    with attention.register_forward_pre_hook(
        lambda module, arguments: maps.append(module.weights(*arguments[:3]))
    ):
        logits = model(source, target_in)
    return logits[0], maps[0][0].mean(dim=0)
