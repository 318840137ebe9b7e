"""Settings that let a bare `pytest --nbval chapters` work from any folder."""

from importlib import import_module
from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("nbval", default=False):
        config.option.nbval_sanitize_with = str(Path(__file__).with_name("nbval-sanitize.cfg"))
        config.option.nbval_current_env = True
        config.option.nbval_cell_timeout = 600
        # On a new machine this builds a cache, with a warning that would land in a cell's output.
        import_module("matplotlib.font_manager")
