"""The training objective: teacher forcing, scored on real tokens only."""

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from shapebook.translator.batches import Batch
from shapebook.translator.model import Transformer
from shapebook.translator.tokens import PAD


def summed_loss(model: Transformer, batch: Batch, smoothing: float = 0.0) -> Float[Tensor, ""]:
    """The cross-entropy of every target token that is not padding, added up.

    A sum, so that batches of different sizes can be divided by their total number of tokens.

    >>> from shapebook.translator import Config, make_batch
    >>> model = Transformer(Config(vocab=50, d_model=16, d_ff=32))
    >>> summed_loss(model, make_batch([([7], [8, 9])])).shape
    torch.Size([])
    """
    memory, source_mask = model.encode(batch.source)
    x = model.decode(batch.target_in, memory, source_mask)
    real = batch.target_out != PAD
    logits = model.project(x[real])  # (real tokens, vocab): padding is never projected
    labels = batch.target_out[real]
    return F.cross_entropy(logits, labels, label_smoothing=smoothing, reduction="sum")
