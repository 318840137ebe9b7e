"""The settings of a training run, and the learning rate that they give."""

from dataclasses import dataclass

from shapebook.translator.model import Config

MAX_TOKENS = 400  # a pair with more subwords than this on either side is not trained on


@dataclass(frozen=True)
class Recipe:
    """A run lasts `steps` steps, or `minutes` minutes. A step adds up several batches.

    The last `review` of the run, a share from 0 to 1, dwells on the pairs that hold rare words.
    """

    model: Config
    steps: int | None = None
    minutes: float | None = None
    batch_tokens: int = 1000
    batches_per_step: int = 12
    learning_rate: float = 3.5e-3
    weight_decay: float = 0.1
    smoothing: float = 0.1
    augmentation: float = 1.0
    seed: int = 0
    review: float = 0.0


SHIPPED = Recipe(Config(vocab=6000), steps=12_500, review=0.2)


def rate_factor(progress: float, review: float = 0.0) -> float:
    """The share of the full learning rate at a point of the run, from 0 to 1.

    It warms up over the first 2%, holds, and falls to zero over the last 70%. A review does the
    same again, at half the height.

    >>> [round(rate_factor(progress), 2) for progress in (0.01, 0.2, 0.65, 1.0)]
    [0.5, 1.0, 0.5, 0.0]
    >>> [round(rate_factor(progress, review=0.2), 2) for progress in (0.2, 0.8, 0.85, 1.0)]
    [1.0, 0.0, 0.5, 0.0]
    """
    if review and progress > 1 - review:
        return rate_factor(1 - (1 - progress) / review) / 2
    progress /= 1 - review
    return max(0.0, min(progress / 0.02, 1.0, (1 - progress) / 0.7))
