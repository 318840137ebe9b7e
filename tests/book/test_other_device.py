"""The chapters and the library on the stand-in for CUDA, to catch a tensor on the wrong device."""

import doctest
import importlib
import os
import pkgutil
import shutil
from pathlib import Path

import pytest
import torch

import shapebook
from tests.book.stand_in import stand_in
from tools import ROOT, notebooks

pytestmark = pytest.mark.device

STARTUP = f"""
import runpy
_stand_in = runpy.run_path({str(ROOT / "tests" / "book" / "stand_in.py")!r})["stand_in"]()
_stand_in.__enter__()
"""
MODULES = [m.name for m in pkgutil.walk_packages(shapebook.__path__, "shapebook.")]


@pytest.mark.parametrize("original", notebooks(), ids=lambda path: path.stem)
def test_the_stored_outputs_hold(nbval, original, tmp_path):
    startup = tmp_path / "ipython" / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "stand_in.py").write_text(STARTUP)
    # With no stand-in in the kernel, asking for CUDA is an error: this cannot pass on the CPU.
    env = {**os.environ, "IPYTHONDIR": str(tmp_path / "ipython"), "SHAPEBOOK_DEVICE": "cuda"}
    done = nbval(Path(shutil.copy(original, tmp_path)), env=env)
    if done.returncode:
        pytest.fail(done.stdout.partition("= PASSES =")[0] + done.stderr, pytrace=False)


@pytest.mark.parametrize("name", [name for name in MODULES if not name.endswith("__main__")])
def test_the_examples_in_docstrings_hold_with_it_as_the_default_device(name, tmp_path, monkeypatch):
    module = importlib.import_module(name)
    monkeypatch.chdir(tmp_path)
    with stand_in() as device:
        torch.set_default_device(device)
        assert doctest.testmod(module, optionflags=doctest.ELLIPSIS).failed == 0
