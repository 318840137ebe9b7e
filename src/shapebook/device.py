"""Where tensors live."""

import os

import torch

from shapebook.errors import ShapebookError


def choose_device() -> torch.device:
    """The device that `SHAPEBOOK_DEVICE` names; without it, CUDA when there is one."""
    name = os.environ.get("SHAPEBOOK_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    if name not in ("cpu", "cuda"):
        raise ShapebookError(f"SHAPEBOOK_DEVICE must be cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise ShapebookError("SHAPEBOOK_DEVICE is cuda, but PyTorch finds no CUDA device")
    return torch.device(name)
