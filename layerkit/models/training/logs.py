"""The figures that a step gives."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from layerkit.autodiff.tensor import Tensor
from layerkit.ops.basic.core import convert_to_numpy

Logs = dict[str, Any]
# A step's figures. They are worked out only if someone asks, since that may mean waiting for a GPU.
LazyLogs = Callable[[], Any]


def plain_logs(logs: Any) -> Logs:
    """Python numbers in place of tensors, and nested dicts flattened."""
    if not isinstance(logs, Mapping):
        raise ValueError(f"train_step and test_step must return a dict of figures, got {logs!r:.100}")
    plain: Logs = {}
    for name, value in logs.items():
        if isinstance(value, Mapping):
            plain |= plain_logs(value)
        elif isinstance(value, (Tensor, np.ndarray, np.generic)):
            plain[name] = float(value.item()) if value.size == 1 else convert_to_numpy(value)
        else:
            plain[name] = value
    return plain
