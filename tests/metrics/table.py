"""Every metric, with every argument at least once. The kinds of data are those of the losses' table."""

import numpy as np

from tests.losses.table import sample

METRICS = [
    ("Mean", {}, "values"),
    ("Sum", {"name": "all", "dtype": "float32"}, "values"),
    ("Accuracy", {}, "classes"),
    ("BinaryAccuracy", {}, "binary"),
    ("BinaryAccuracy", {"threshold": 0.7}, "binary"),
    ("CategoricalAccuracy", {}, "one-hot"),
    ("SparseCategoricalAccuracy", {}, "sparse"),
    ("TopKCategoricalAccuracy", {"k": 2}, "one-hot"),
    ("SparseTopKCategoricalAccuracy", {"k": 3}, "sparse logits"),
    ("SparseTopKCategoricalAccuracy", {"k": 2, "from_sorted_ids": True}, "ranking"),
    ("MeanSquaredError", {}, "real"),
    ("RootMeanSquaredError", {}, "real"),
    ("MeanAbsoluteError", {}, "real"),
    ("MeanAbsolutePercentageError", {}, "real"),
    ("MeanSquaredLogarithmicError", {}, "positive"),
    ("LogCoshError", {}, "real"),
    ("CosineSimilarity", {"axis": 1}, "real"),
    ("PearsonCorrelation", {"axis": 1}, "real"),
    ("ConcordanceCorrelation", {"axis": 1}, "real"),
    ("R2Score", {}, "real"),
    ("R2Score", {"class_aggregation": None, "num_regressors": 2}, "real"),
    ("R2Score", {"class_aggregation": "variance_weighted_average"}, "real"),
    ("Hinge", {}, "signs"),
    ("SquaredHinge", {}, "signs"),
    ("CategoricalHinge", {}, "one-hot logits"),
    ("KLDivergence", {}, "one-hot"),
    ("Poisson", {}, "positive"),
    ("BinaryCrossentropy", {"from_logits": True, "label_smoothing": 0.1}, "binary logits"),
    ("CategoricalCrossentropy", {"from_logits": True, "label_smoothing": 0.1, "axis": 1}, "one-hot logits"),
    ("SparseCategoricalCrossentropy", {"from_logits": True, "axis": 1}, "sparse logits"),
    ("TruePositives", {}, "binary"),
    ("FalsePositives", {"thresholds": 0.3}, "binary"),
    ("TrueNegatives", {"thresholds": [0.8, 0.2, 0.2]}, "binary"),
    ("FalseNegatives", {"thresholds": [0, 0.5, 1]}, "binary"),
    ("Precision", {}, "binary"),
    ("Precision", {"top_k": 2}, "binary logits"),
    ("Precision", {"thresholds": [0.6, 0.1], "class_id": 3}, "binary"),
    ("Recall", {"thresholds": 0}, "binary logits"),
    ("Recall", {"thresholds": 0.3, "top_k": 2, "class_id": 1}, "one-hot"),
    ("F1Score", {}, "one-hot"),
    ("F1Score", {"average": "macro", "threshold": 0.4}, "binary"),
    ("FBetaScore", {"average": "micro", "beta": 2.0, "threshold": 0.6}, "binary"),
    ("FBetaScore", {"average": "weighted", "beta": 0.5}, "one-hot"),
    ("AUC", {}, "binary"),
    ("AUC", {"curve": "PR", "from_logits": True}, "binary logits"),
    ("AUC", {"curve": "PRGAIN", "num_thresholds": 11}, "one-hot"),
    ("AUC", {"curve": "PR", "summation_method": "minoring", "thresholds": [0.7, 0.2, 0.4]}, "binary"),
    ("AUC", {"summation_method": "majoring", "label_weights": [1, 2, 0, 1, 3]}, "binary"),
    ("AUC", {"multi_label": True, "thresholds": [0.7, 0.2, 0.4]}, "binary"),
    ("AUC", {"multi_label": True, "num_labels": 5, "label_weights": [1, 2, 0, 1, 3], "thresholds": [0.3]}, "binary"),
    ("PrecisionAtRecall", {"recall": 0.61}, "binary"),
    ("RecallAtPrecision", {"precision": 0.51, "num_thresholds": 1}, "binary"),
    ("SensitivityAtSpecificity", {"specificity": 0.41, "class_id": 2}, "binary"),
    ("SpecificityAtSensitivity", {"sensitivity": 0.41, "num_thresholds": 11}, "binary"),
    ("IoU", {"num_classes": 6, "target_class_ids": [0, 3, 5]}, "classes"),
    ("MeanIoU", {"num_classes": 5, "ignore_class": 2, "sparse_y_pred": False}, "sparse"),
    ("MeanIoU", {"num_classes": 5, "sparse_y_true": False, "sparse_y_pred": False, "axis": 1}, "one-hot"),
    ("BinaryIoU", {"target_class_ids": [1], "threshold": 0.3}, "binary"),
    ("OneHotIoU", {"num_classes": 5, "target_class_ids": [1, 2], "ignore_class": 0}, "one-hot"),
    ("OneHotMeanIoU", {"num_classes": 5}, "one-hot"),
]


def batch(kind, seed, rows=13):
    """The arguments of `update_state`, and a whole weight for each sample."""
    arguments = sample("real", (rows, 5), seed)[:1] if kind == "values" else sample(kind, (rows, 5), seed)
    return arguments, np.random.default_rng(seed).integers(4, size=rows)
