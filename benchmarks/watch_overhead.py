"""How much longer a training step of the translator takes under `watch`.

    python -m benchmarks.watch_overhead

A step is the forward pass, the backward pass and the optimisers' update, at the shipped model's
size, on one batch. Plain and watched steps alternate, and times are medians of CPU time.
"""

import random
import statistics
import time
from contextlib import nullcontext

import torch

from benchmarks.record import save
from shapebook import Translator, watch
from shapebook.translator import Transformer
from shapebook.translator.training.learner import Learner
from shapebook.translator.training.recipe import Recipe

SENTENCES = (8, 80)  # 80 sentences of up to 12 tokens are one batch of the shipped recipe
REPEATS = 7


def milliseconds(learner: Learner, examples: list, block) -> float:
    start = time.process_time()
    with block:
        learner.step([examples], rate_factor=0.1)
    return 1000 * (time.process_time() - start)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng = random.Random(0)
    config = Translator.load().model.config
    learner = Learner(Transformer(config).cpu(), Recipe(model=config, steps=1))

    def sentence() -> list[int]:
        return rng.choices(range(4, config.vocab), k=rng.randint(8, 11))

    results = {}
    for count in SENTENCES:
        examples = [(sentence(), sentence()) for _ in range(count)]
        pairs = [
            [milliseconds(learner, examples, block) for block in (nullcontext(), quiet_watch())]
            for _ in range(REPEATS + 1)
        ][1:]
        plain, watched = map(statistics.median, zip(*pairs, strict=True))
        ratio = round(watched / plain, 2)
        results[str(count)] = {
            "plain_ms": round(plain),
            "watched_ms": round(watched),
            "ratio": ratio,
        }
        print(f"{count} sentences: {plain:.0f} ms plain, {watched:.0f} ms watched, {ratio} times")
    save("watch_overhead", {"sentences": results})


def quiet_watch():
    return watch(strict=True, summary=False)


if __name__ == "__main__":
    main()
