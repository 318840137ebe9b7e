"""Pictures to explore: HTML tables that a small script brings to life."""

from shapebook.draw.explore.elements import follow
from shapebook.draw.explore.steps import decoding

__all__ = ["decoding", "follow"]
