"""Measurements that the chapters plot. `python -m benchmarks.NAME` makes each file here."""

import json
from importlib.resources import files
from typing import Any


def load(name: str) -> dict[str, Any]:
    """The committed result of the benchmark `name`."""
    result: dict[str, Any] = json.loads((files(__name__) / f"{name}.json").read_text("utf-8"))
    return result
