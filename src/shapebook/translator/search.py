"""Greedy and beam search: from a batch of sources to the ids of their translations.

Both return, for each source, its tokens up to and including `EOS`. A translation that reaches
its limit first is returned without `EOS`.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from shapebook.shapes import checked, unchecked
from shapebook.translator.model import DecoderCache, Transformer
from shapebook.translator.tokens import BOS, EOS, NEVER_WRITTEN, PAD
from shapebook.translator.tuned import TunedDecoding, suits


class Decoding:
    """Translations in progress, one for each row, with their cache and their sources."""

    def __init__(self, model: Transformer, source: Int[Tensor, "batch source"]) -> None:
        self.model = model
        self.memory, self.source_mask = model.encode(source)
        self.cache = DecoderCache(len(model.decoder))
        self.never = source.new_tensor(NEVER_WRITTEN)

    def logits(self, last: Int[Tensor, " rows"]) -> Float[Tensor, "rows vocab"]:
        """Feed each row its last token, and score the tokens that may follow."""
        x = self.model.decode(last.unsqueeze(1), self.memory, self.source_mask, self.cache)
        return self.model.project(x.squeeze(1)).index_fill_(1, self.never, -torch.inf)

    def likeliest(self, last: Int[Tensor, " rows"]) -> Int[Tensor, " rows"]:
        """Take a step, and return each row's likeliest next token."""
        return self.logits(last).argmax(dim=1)

    def shortlist(
        self, last: Int[Tensor, " rows"], count: int
    ) -> tuple[Float[Tensor, "rows count"], Int[Tensor, "rows count"]]:
        """Take a step, and return each row's best log-probabilities and their tokens."""
        return self.logits(last).log_softmax(dim=1).topk(count, dim=1)

    def select(self, parents: Int[Tensor, "batch beam"]) -> None:
        """Go on from these rows: for each sentence that is left, the parents of its beams."""
        rows = parents.flatten()
        self.memory = self.memory.index_select(0, rows)
        self.source_mask = self.source_mask.index_select(0, rows)
        self.cache.select(rows)


def _start(model: Transformer, source: Int[Tensor, "batch source"]) -> Decoding | TunedDecoding:
    """The two give the same scores. The tuned one is faster on a CPU."""
    return TunedDecoding(model, source) if suits(model) else Decoding(model, source)


def length_limits(
    model: Transformer, source: Int[Tensor, "batch source"], limit: int | None
) -> list[int]:
    """The most tokens for each translation: `limit`, or twice its source and 10 more."""
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    lengths = (source != PAD).sum(dim=1).tolist()
    return [min(limit or 2 * length + 10, model.config.max_length) for length in lengths]


@torch.inference_mode()
@unchecked()
def greedy_search(
    model: Transformer, source: Int[Tensor, "batch source"], limit: int | None = None
) -> list[list[int]]:
    """Take the likeliest token at every step.

    >>> from shapebook.translator import Config, make_source
    >>> model = Transformer(Config(vocab=50, d_model=16, d_ff=32)).eval()
    >>> [len(ids) for ids in greedy_search(model, make_source([[7, 8], [9]]), limit=1)]
    [1, 1]
    """
    limits = length_limits(model, source, limit)
    outputs: list[list[int]] = [[] for _ in limits]
    live = list(range(len(limits)))  # which sentence each row holds
    decoding = _start(model, source)
    last = source.new_full((len(live),), BOS)
    while True:
        last = decoding.likeliest(last)
        going = []
        for row, (sentence, token) in enumerate(zip(live, last.tolist(), strict=True)):
            outputs[sentence].append(token)
            if token != EOS and len(outputs[sentence]) < limits[sentence]:
                going.append(row)
        if not going:
            return outputs
        if len(going) < len(live):  # a finished row leaves the batch
            rows = source.new_tensor(going)
            decoding.select(rows.unsqueeze(1))
            last, live = last[rows], [live[row] for row in going]


@checked
def beam_step(
    scores: Float[Tensor, "batch beam"], log_probs: Float[Tensor, "batch beam vocab"]
) -> tuple[Float[Tensor, "batch beam"], Int[Tensor, "batch beam"], Int[Tensor, "batch beam"]]:
    """Extend every beam by every token and keep the best: their scores, parents and tokens.

    >>> scores = torch.tensor([[-1.0, -2.0]])
    >>> log_probs = torch.tensor([[[-5.0, -1.0, -4.0], [-3.0, -6.0, -0.5]]])
    >>> [part.tolist() for part in beam_step(scores, log_probs)]
    [[[-2.0, -2.5]], [[0, 1]], [[1, 2]]]
    """
    batch, beam, vocab = log_probs.shape
    candidates = scores.unsqueeze(2) + log_probs
    scores, index = candidates.view(batch, beam * vocab).topk(beam, dim=1)
    return scores, index // vocab, index % vocab


@torch.inference_mode()
@unchecked()
def beam_search(
    model: Transformer,
    source: Int[Tensor, "batch source"],
    beam: int = 4,
    limit: int | None = None,
    alpha: float = 1.0,
) -> list[list[int]]:
    """Keep `beam` hypotheses for each sentence, and return the best finished one.

    Finished hypotheses are ranked by log-probability over `length ** alpha`. A sentence stops
    once no live one could win even at the limit's length, or once `beam` have finished and no
    live one leads.

    >>> from shapebook.translator import Config, make_source
    >>> model = Transformer(Config(vocab=50, d_model=16, d_ff=32)).eval()
    >>> source = make_source([[7, 8], [9]])
    >>> beam_search(model, source, beam=1) == greedy_search(model, source)
    True
    """
    if beam < 1 or alpha < 0:
        raise ValueError(f"beam must be at least 1 and alpha at least 0, not {beam} and {alpha}")
    limits = length_limits(model, source, limit)
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in limits]
    live = list(range(len(limits)))  # which sentence each group of `beam` rows holds
    decoding = _start(model, source)
    rows = torch.arange(len(live) * beam, device=source.device).view(-1, beam)
    count = min(beam, model.config.vocab)  # no beam has more than `beam` children
    # Every beam starts from BOS, so the first step runs once for each sentence.
    first = decoding.shortlist(source.new_full((len(live),), BOS), count)
    log_probs, choices = (part.repeat_interleave(beam, dim=0) for part in first)
    tokens = source.new_full((len(live) * beam, 1), BOS)
    scores = log_probs.new_full((len(live), beam), -torch.inf)
    scores[:, 0] = 0  # one live beam to start with, or all of them would stay identical
    while True:
        scores, parents, places = beam_step(scores, log_probs.view(len(live), beam, count))
        parents = rows[: len(live), :1] + parents  # from a beam's number to its row
        last = choices[parents, places]
        tokens = torch.cat([tokens[parents.flatten()], last.view(-1, 1)], dim=1)
        length, going = tokens.shape[1] - 1, []
        for i, hypotheses in enumerate(zip(scores.tolist(), last.tolist(), strict=True)):
            done, most, leader = finished[live[i]], limits[live[i]], -torch.inf
            for j, (score, token) in enumerate(zip(*hypotheses, strict=True)):
                if score > -torch.inf and (token == EOS or length == most):
                    done.append((score / length**alpha, tokens[i * beam + j, 1:].tolist()))
                else:
                    leader = max(leader, score)
            horizon = most if len(done) < beam else length
            if leader / horizon**alpha > max(done, default=(-torch.inf,))[0]:
                going.append(i)
        if not going:
            return [max(done)[1] for done in finished]
        scores = scores.masked_fill(last == EOS, -torch.inf)  # a finished beam has no children
        if len(going) < len(live):
            scores, parents, tokens = scores[going], parents[going], tokens[rows[going].flatten()]
            live = [live[i] for i in going]
        decoding.select(parents if length > 1 else parents // beam)
        log_probs, choices = decoding.shortlist(tokens[:, -1], count)
