"""Keras's dtype policies, of which "float32" and "float64" are supported. The global one is `backend.floatx()`."""

from typing import Any, Self

from layerkit._common import settings

__all__ = ["Policy", "DTypePolicy", "global_policy", "set_global_policy", "dtype_policy", "set_dtype_policy"]


class Policy:
    """One type for both a layer's weights and its arithmetic. A layer takes it as its `dtype`.

    Args:
        name: "float32" or "float64". By default, the global one.

    Examples:
        >>> from layerkit.mixed_precision import Policy
        >>> layers.Dense(1, dtype=Policy("float64")).dtype_policy.compute_dtype
        'float64'
    """

    quantization_mode = None

    def __init__(self, name: str | None = None) -> None:
        self.name = self.compute_dtype = self.variable_dtype = settings.compute_dtype(name)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f'<DTypePolicy "{self.name}">'


def global_policy() -> Policy:
    """The policy of layers that are given no `dtype`.

    Examples:
        >>> from layerkit.mixed_precision import DTypePolicy, global_policy
        >>> global_policy()
        <DTypePolicy "float32">
    """
    return Policy()


def set_global_policy(policy: Any) -> None:
    """Sets `floatx`. A float16 or mixed policy raises, as it is not supported yet.

    Args:
        policy: A policy, or its name.

    Examples:
        >>> from layerkit.mixed_precision import set_global_policy
        >>> set_global_policy("float64"); layers.Dense(1).dtype
        'float64'
        >>> set_global_policy("float32")
    """
    settings.set_floatx(policy)


DTypePolicy = Policy
dtype_policy, set_dtype_policy = global_policy, set_global_policy
