"""Every loss, with every argument at least once, and the kinds of data that losses and metrics take."""

import numpy as np


def sample(kind, shape=(7, 3, 5), seed=0):
    """Targets and outputs. The outputs have the given shape, with any classes last."""
    random = np.random.default_rng(seed)
    scores, labels = random.normal(size=shape) * 1.5, random.integers(shape[-1], size=shape[:-1])
    shares, bits = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True), random.integers(2, size=shape)
    one_hot, rows = np.eye(shape[-1])[labels], scores.reshape(shape[0], -1)
    pair = {
        "real": (random.normal(size=shape), scores),
        "positive": (random.random(shape) * 3, np.exp(scores)),
        "signs": (2 * bits - 1, scores),
        "binary": (bits, 1 / (1 + np.exp(-scores))),
        "binary logits": (bits, scores),
        "one-hot": (one_hot, shares),
        "one-hot logits": (one_hot, scores),
        "one-hot first": (np.moveaxis(one_hot, -1, 1), np.moveaxis(shares, -1, 1)),
        "sparse": (labels, shares),
        "sparse logits": (labels, scores),
        "sparse first": (labels, np.moveaxis(shares, -1, 1)),
        "classes": (labels, shares.argmax(-1)),
        "ranking": (labels, np.argsort(-scores)),
        "embeddings": (np.arange(len(rows)) % 4, 0.9 * rows / np.linalg.norm(rows, axis=1, keepdims=True)),
        "text": (np.array([[1, 2], [3, 3], [4, 0], [0, 0]])[np.arange(shape[0]) % 4], scores),
    }[kind]
    return tuple(each.astype("float32" if each.dtype.kind == "f" else "int32") for each in pair)


LOSSES = [
    ("MeanSquaredError", {}, "real"),
    ("MeanSquaredError", {"reduction": "sum", "name": "total", "dtype": "float32"}, "real"),
    ("MeanAbsoluteError", {"reduction": None}, "real"),
    ("MeanAbsolutePercentageError", {"reduction": "mean_with_sample_weight"}, "real"),
    ("MeanSquaredLogarithmicError", {"reduction": "mean"}, "real"),
    ("LogCosh", {}, "real"),
    ("Huber", {}, "real"),
    ("Huber", {"delta": 0.3}, "real"),
    ("CosineSimilarity", {}, "real"),
    ("CosineSimilarity", {"axis": 1}, "real"),
    ("Hinge", {}, "signs"),
    ("Hinge", {}, "binary logits"),
    ("SquaredHinge", {}, "binary logits"),
    ("CategoricalHinge", {}, "one-hot logits"),
    ("KLDivergence", {}, "one-hot"),
    ("Poisson", {}, "positive"),
    ("BinaryCrossentropy", {}, "binary"),
    ("BinaryCrossentropy", {"from_logits": True, "label_smoothing": 0.2, "axis": 1}, "binary logits"),
    ("CategoricalCrossentropy", {"axis": 1}, "one-hot first"),
    ("CategoricalCrossentropy", {"from_logits": True, "label_smoothing": 0.2}, "one-hot logits"),
    ("SparseCategoricalCrossentropy", {}, "sparse"),
    ("SparseCategoricalCrossentropy", {"from_logits": True, "ignore_class": 2}, "sparse logits"),
    ("SparseCategoricalCrossentropy", {"axis": 2, "label_smoothing": 0.2}, "sparse"),
    ("BinaryFocalCrossentropy", {"gamma": 0.5, "label_smoothing": 0.2, "axis": 1}, "binary"),
    ("BinaryFocalCrossentropy", {"apply_class_balancing": True, "alpha": 0.4, "from_logits": True}, "binary logits"),
    ("CategoricalFocalCrossentropy", {"gamma": 1.5, "label_smoothing": 0.2, "axis": 1}, "one-hot first"),
    ("CategoricalFocalCrossentropy", {"alpha": [0.1, 0.2, 0.3, 0.4, 0.5], "from_logits": True}, "one-hot logits"),
    ("SparseCategoricalFocalCrossentropy", {"alpha": [0.1, 0.2, 0.3, 0.4, 0.5], "axis": 1}, "sparse first"),
    ("SparseCategoricalFocalCrossentropy", {"gamma": 1.0, "from_logits": True, "ignore_class": 1}, "sparse logits"),
    ("CategoricalGeneralizedCrossEntropy", {"q": 0.7}, "sparse"),
    ("Circle", {}, "embeddings"),
    ("Circle", {"gamma": 8.0, "margin": 0.25, "remove_diagonal": False}, "embeddings"),
    ("Dice", {}, "binary"),
    ("Dice", {"axis": (1, 2)}, "binary"),
    ("Tversky", {}, "binary"),
    ("Tversky", {"alpha": 0.3, "beta": 0.8, "axis": (1, 2)}, "binary"),
    ("CTC", {}, "text"),
]
