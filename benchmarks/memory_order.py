"""What memory order does to speed: the same arithmetic on a matrix and on its transpose.

    python -m benchmarks.memory_order

Chapter 4 plots the result. Times are one thread's CPU time, the best of several runs.
"""

import time
import timeit

import torch

from benchmarks.record import save

SIZE = 3000  # 36 MB a matrix; not a power of two, which would exaggerate the cache misses
ROWS = 16  # of the left side of the matrix product
REPEATS = 9

OPERATIONS = {
    "x += y": lambda x, y: x.add_(y),
    "x.copy_(y)": lambda x, y: x.copy_(y),
    "y.sum()": lambda x, y: y.sum(),
    f"x[:{ROWS}] @ y": lambda x, y: x[:ROWS] @ y,
}


def best_milliseconds(operation, x, y) -> float:
    timer = timeit.Timer(lambda: operation(x, y), timer=time.thread_time)
    return round(1000 * min(timer.repeat(REPEATS, number=1)), 1)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, y = torch.rand(SIZE, SIZE), torch.rand(SIZE, SIZE)
    layouts = {"both contiguous": (x, y), "y transposed": (x, y.T), "both transposed": (x.T, y.T)}
    milliseconds = {
        name: {layout: best_milliseconds(operation, *pair) for layout, pair in layouts.items()}
        for name, operation in OPERATIONS.items()
    }
    for name, times in milliseconds.items():
        print(f"{name:12}", ", ".join(f"{layout} {ms} ms" for layout, ms in times.items()))
    save("memory_order", {"size": SIZE, "repeats": REPEATS, "milliseconds": milliseconds})


if __name__ == "__main__":
    main()
