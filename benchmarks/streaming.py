"""Time and peak memory of `shapebook translate` on 1,000 and on 10,000 lines of Tatoeba."""

import random
import subprocess
import tempfile

from benchmarks.command import measure_command
from benchmarks.record import save
from shapebook.translator.datasets import tatoeba


def measure(lines: list[str]) -> dict[str, float]:
    with tempfile.TemporaryFile() as text:
        text.write("\n".join(lines).encode())
        text.seek(0)
        cost = measure_command("translate", stdin=text, stdout=subprocess.DEVNULL)
    return {"lines": len(lines), **cost}


if __name__ == "__main__":
    english = [english for english, _ in random.Random(0).sample(tatoeba("train"), 10_000)]
    runs = [measure(english[:1000]), measure(english)]
    print(runs)
    save("streaming", {"runs": runs})
