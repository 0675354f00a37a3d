"""Turns what people pass to `fit`, `evaluate` and `predict` into batches."""
