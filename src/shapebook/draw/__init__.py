"""Pictures computed from real tensors."""
