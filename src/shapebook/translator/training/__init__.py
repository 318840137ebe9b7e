"""Everything between a corpus and a model folder. The model itself needs none of it."""
