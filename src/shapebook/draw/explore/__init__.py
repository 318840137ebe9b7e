"""Pictures to explore: HTML tables that a small script brings to life."""
