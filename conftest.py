"""Settings that let a bare `pytest --nbval chapters` work from any folder."""

from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("nbval", default=False):
        config.option.nbval_sanitize_with = str(Path(__file__).with_name("nbval-sanitize.cfg"))
        config.option.nbval_current_env = True
        config.option.nbval_cell_timeout = 600
