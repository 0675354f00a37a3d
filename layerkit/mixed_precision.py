"""Keras's dtype policies, of which "float32" and "float64" are supported. The global one is `backend.floatx()`."""

from typing import Any

from layerkit._common import settings

__all__ = ["Policy", "DTypePolicy", "global_policy", "set_global_policy", "dtype_policy", "set_dtype_policy"]


class Policy:
    """One type for both a layer's weights and its arithmetic."""

    def __init__(self, name: str | None = None) -> None:
        self.name = self.compute_dtype = self.variable_dtype = settings.compute_dtype(name)

    def __repr__(self) -> str:
        return f'<DTypePolicy "{self.name}">'


def global_policy() -> Policy:
    """The policy of layers that are given no `dtype`."""
    return Policy()


def set_global_policy(policy: Any) -> None:
    """Sets `floatx`. A float16 or mixed policy raises, as it is not supported yet."""
    settings.set_floatx(policy)


DTypePolicy, dtype_policy, set_dtype_policy = Policy, global_policy, set_global_policy
