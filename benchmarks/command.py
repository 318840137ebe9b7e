"""Run the `shapebook` command in a process of its own, and measure it."""

import os
import subprocess
import sys
import time
from typing import Any


def measure_command(*arguments: str, **options: Any) -> dict[str, float]:
    """Its seconds and peak memory. `options` go to `subprocess.Popen`."""
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "shapebook", *arguments], **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"shapebook {arguments[0]} failed")
    return {"seconds": round(time.monotonic() - start, 1), "peak_mb": usage.ru_maxrss // 1024}
