import pytest


@pytest.fixture
def record():
    """A short translation whose search goes on for a step after the winner has finished."""
    return {
        "source": ["▁Hi", "<img src=x>", "</s>"],
        "target": ["<s>", "▁Salut", "$&", "</s>"],
        "mask": [[True, False, False], [True, True, False], [True, True, True]],
        "attention": [[0.9, 0.06, 0.04], [0.11, 0.59, 0.3], [0.6, 0.15, 0.25]],
        "next": [[("▁Salut", 0.7), ("▁Bonjour", 0.2)], [("$&", 0.5)], [("</s>", 0.95)]],
        "beams": [
            [(["▁Salut"], -0.36, "live"), (["▁Bonjour"], -1.61, "live")],
            [(["▁Salut", "$&"], -1.05, "live"), (["▁Bonjour", "!"], -4.0, "dropped")],
            [(["▁Salut", "$&", "</s>"], -1.1, "finished")],
            [(["▁Salut", "à", "toi", "!"], -6.0, "dropped")],
        ],
    }
