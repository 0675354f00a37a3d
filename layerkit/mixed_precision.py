"""Keras's dtype policies: the types of a layer's weights and of its results."""

from typing import Any, Self

from layerkit._common import settings

__all__ = ["Policy", "DTypePolicy", "global_policy", "set_global_policy", "dtype_policy", "set_dtype_policy"]


class Policy:
    """The types of a layer's weights and of its results. A layer takes it as its `dtype`.

    Args:
        name: "float32", "float64", "mixed_float16" or "mixed_bfloat16". By default, the global one. Weights are
            never halves, so "float16" and "bfloat16" act as the mixed policies do.

    Examples:
        >>> from layerkit.mixed_precision import Policy
        >>> layers.Dense(1, dtype=Policy("float64")).dtype_policy.compute_dtype
        'float64'
        >>> Policy("mixed_float16").compute_dtype, Policy("mixed_float16").variable_dtype
        ('float16', 'float32')
    """

    quantization_mode = None

    def __init__(self, name: str | None = None) -> None:
        self.name = settings.policy_name(name)
        self.compute_dtype, self.variable_dtype = self.name.removeprefix("mixed_"), settings.variable_dtype(self.name)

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
    """Sets the policy of the layers that are made from now on, and `floatx` to the type of its weights.

    Args:
        policy: A policy, or its name.

    Examples:
        >>> from layerkit.mixed_precision import set_global_policy
        >>> set_global_policy("float64"); layers.Dense(1).dtype
        'float64'
        >>> set_global_policy("float32")
    """
    settings.set_policy(policy)


DTypePolicy = Policy
dtype_policy, set_dtype_policy = global_policy, set_global_policy
