"""What a key-value cache and batches save in greedy decoding, for chapter 10's plots.

Every sentence has the same length and gets the same number of steps, so the work depends on the
shipped model's sizes and not on what it says. Times are CPU time on one thread, the best of three.
"""

import time
from collections.abc import Iterator
from itertools import pairwise

import torch

from benchmarks.record import save
from shapebook.shapes import unchecked
from shapebook.translator import BOS, UNK, DecoderCache, Transformer, Translator

LENGTH = 20  # tokens in each source, and in each translation whose speed is reported
BATCHES = (1, 8, 64)
LONG, LONG_BATCH = 60, 8  # the run in which each step is timed
REPEATS = 3
WAYS = {"no cache": False, "cache": True}


def decode(model: Transformer, batch: int, steps: int, cached: bool) -> Iterator[float]:
    """Decode greedily. Yield the time at the start, after the encoder, and after every step."""
    source = torch.randint(UNK + 1, model.config.vocab, (batch, LENGTH))
    target = torch.full((batch, 1), BOS)
    yield time.process_time()
    memory, source_mask = model.encode(source)
    cache = DecoderCache(len(model.decoder)) if cached else None
    yield time.process_time()
    for _ in range(steps):
        x = model.decode(target[:, -1:] if cached else target, memory, source_mask, cache)
        target = torch.cat([target, model.project(x[:, -1:]).argmax(dim=2)], dim=1)
        yield time.process_time()


def seconds(model: Transformer, batch: int, steps: int, cached: bool) -> list[float]:
    """The time of the encoder, then of each step."""
    runs = [list(decode(model, batch, steps, cached)) for _ in range(REPEATS)]
    gaps = [[after - before for before, after in pairwise(run)] for run in runs]
    return [min(times) for times in zip(*gaps, strict=True)]


@torch.inference_mode()
@unchecked()
def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = Translator.load().model.cpu()
    speeds = {
        f"batch of {batch}": {
            way: round(batch / sum(seconds(model, batch, LENGTH, cached)), 1)
            for way, cached in WAYS.items()
        }
        for batch in BATCHES
    }
    steps = {
        way: [round(1000 * step, 2) for step in seconds(model, LONG_BATCH, LONG, cached)[1:]]
        for way, cached in WAYS.items()
    }
    for batch, speed in speeds.items():
        print(batch, speed, "sentences a second")
    save(
        "cache_and_batching",
        {
            "length": LENGTH,
            "sentences_a_second": speeds,
            "step_batch": LONG_BATCH,
            "step_milliseconds": steps,
        },
    )


if __name__ == "__main__":
    main()
