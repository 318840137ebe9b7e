import logging

import pytest
import torch


class _Collect(logging.Handler):
    def __init__(self):
        super().__init__()
        self.failures = []

    def emit(self, record):
        self.failures.append(self.format(record))


@pytest.fixture(autouse=True)
def rule_failures():
    """`watch` logs a failure inside a rule and carries on. Here one fails the test."""
    logger, handler = logging.getLogger("shapebook.debug"), _Collect()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    torch.manual_seed(0)
    yield handler.failures
    logger.removeHandler(handler)
    logger.setLevel(logging.NOTSET)
    assert not handler.failures, handler.failures[0]
