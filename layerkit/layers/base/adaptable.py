"""Low-rank adaptation (LoRA; Hu and others, 2021): fine-tuning a frozen weight through two thin factors."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any, ClassVar

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.variable import Variable
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.weighted import Weighted, add_described_weight


class AdaptedWeight:
    """The attribute for a layer's main weight: its variable, or once adapted or quantized the tensor in use."""

    def __get__(self, layer: Any, cls: type | None = None) -> Any:
        if layer is None:
            return self
        if f"_{layer._role}" not in vars(layer):
            raise AttributeError(f"{type(layer).__name__} has no {layer._role} until it is built")
        weight = layer._frozen_weight()
        if not layer.lora_enabled:
            return weight
        return weight + ops.matmul(*layer._factors()) * (layer.lora_alpha / layer.lora_rank)

    def __set__(self, layer: Any, weight: Any) -> None:
        vars(layer)[f"_{layer._role}"] = weight


class Adaptable(Weighted):
    """A layer whose main weight, an `AdaptedWeight` with the name `_role`, can be adapted.

    A file holds the adapted weight, as Keras's does, so that it loads into a layer without LoRA too.

    Args:
        lora_rank: Calls `enable_lora` with this rank once the layer is built.
        lora_alpha: Scales LoRA's change by `lora_alpha / lora_rank`. None takes the rank.
    """

    _role: ClassVar[str] = "kernel"
    _own_arguments: ClassVar[tuple[str, ...]] = ("lora_rank", "lora_alpha")
    lora_enabled = False
    lora_rank: Any
    lora_alpha: Any

    def _describe_lora(self, rank: int | None, alpha: float | None) -> None:
        rank = None if rank is None else checks.integer("lora_rank", rank)
        alpha = rank if alpha is None else checks.positive("lora_alpha", alpha)
        vars(self).update(lora_rank=rank, lora_alpha=alpha)

    def _add_main_weight(self, shape: Sequence[int], initializer: Any = None) -> None:
        setattr(self, self._role, add_described_weight(self, self._role, shape, initializer=initializer))

    def _frozen_weight(self) -> Any:
        """The main weight without what LoRA adds."""
        return vars(self)[f"_{self._role}"]

    def _adapt_if_asked(self) -> None:
        """The end of `build`."""
        if rank := vars(self).get("lora_rank"):
            self.enable_lora(rank, vars(self)["lora_alpha"])

    def enable_lora(
        self,
        rank: int,
        lora_alpha: float | None = None,
        a_initializer: Any = "he_uniform",
        b_initializer: Any = "zeros",
    ) -> None:
        """Freezes the kernel or the table, and adds to it the product of two trainable factors.

        Args:
            rank: The size that the factors share.
            lora_alpha: Scales their product by `lora_alpha / rank`. None takes the rank.
            a_initializer: Gives the first factor its first values.
            b_initializer: The same for the second. With zeros the layer starts by computing what it did.

        Examples:
            >>> layer = layers.Dense(100, use_bias=False)
            >>> layer.build((None, 50))
            >>> layer.enable_lora(2)
            >>> [weight.shape for weight in layer.trainable_weights]
            [(50, 2), (2, 100)]
        """
        role = self._role
        with blaming(self):
            if (weight := vars(self).get(f"_{role}")) is None:
                raise ValueError("enable_lora needs a built layer. Build it first, or make it with lora_rank=")
            if self.lora_enabled:
                raise ValueError("LoRA is enabled already")
            if weight.constraint is not None:
                raise ValueError(f"LoRA cannot keep to a {role}_constraint, and this layer has one")
            rank = checks.integer("rank", rank)
            self._describe_lora(rank, lora_alpha)
        *leading, last = self._frozen_weight().shape
        shapes = (*leading, rank), (rank, last)
        for letter, shape, initializer in zip("ab", shapes, (a_initializer, b_initializer), strict=True):
            name = f"lora_{role}_{letter}"
            setattr(self, name, self.add_weight(shape, initializer, regularizer=weight.regularizer, name=name))
        weight.trainable, self.lora_enabled = False, True

    def _factors(self) -> list[Variable]:
        return [getattr(self, f"lora_{self._role}_{letter}") for letter in "ab"] if self.lora_enabled else []

    def _stored_weights(self) -> list[Variable]:
        factors = set(map(id, self._factors()))
        return [weight for weight in self._own_weights() if id(weight) not in factors]

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        main = vars(self).get(f"_{self._role}")
        for index, weight in enumerate(self._stored_weights()):
            store[str(index)] = (getattr(self, self._role) if weight is main else weight).numpy()

    def load_own_variables(self, store: Mapping[str, Any]) -> None:
        self._assign_all(self._stored_weights(), [store[str(index)] for index in range(len(store.keys()))])
        for second in self._factors()[1:]:  # were the first zeroed too, neither would ever get a gradient
            second.assign(ops.zeros_like(second))
