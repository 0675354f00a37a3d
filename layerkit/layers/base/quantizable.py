"""The base of layers whose main weight can be stored in 8 bits or fewer. The arithmetic stays in floats."""

import re
from collections.abc import Mapping, MutableMapping
from typing import Any, ClassVar

import numpy as np

from layerkit import ops, quantizers
from layerkit._common.config import is_built_in, register_built_in
from layerkit._common.names import check_choice
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.layers.base import codes
from layerkit.layers.base.adaptable import Adaptable
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.codes import Codes, Config, Layout
from layerkit.layers.base.layer import Layer
from layerkit.mixed_precision import Policy

_DEFAULTS: dict[str, type[Config]] = {
    "int8": quantizers.Int8QuantizationConfig,
    "int4": quantizers.Int4QuantizationConfig,
    "ternary": quantizers.TernaryQuantizationConfig,
}
_POLICY = re.compile(r"([a-z0-9]+)(?:/(.+))?_from_(\w+)")


@register_built_in
class QuantizedDTypePolicy(Policy):
    """The `dtype_policy` of a quantized layer, such as "int8_from_float32" or "int4/128_from_float32"."""

    quantization_mode: Any

    def __init__(self, mode: str, source_name: str | None = None) -> None:
        super().__init__(source_name)
        self.mode, self.source_name, self.quantization_mode = mode, self.name, mode.split("/")[0]
        self.name = f"{mode}_from_{self.source_name}"

    def get_config(self) -> dict[str, Any]:
        return {"mode": self.mode, "source_name": self.source_name}


@register_built_in
class Int4DTypePolicy(QuantizedDTypePolicy):
    """Keras's files have a class of its own for a policy with a block size."""


def resolve(mode: Any, config: Any) -> Config:
    """The config that the arguments of `quantize` ask for."""
    if config is None:
        return _DEFAULTS[check_choice("quantization mode", mode, tuple(_DEFAULTS))]()
    if not isinstance(config, Config) or mode not in (None, config.mode):
        raise ValueError(f"expected a QuantizationConfig{f' of the mode {mode!r}' if mode else ''}, got {config!r}")
    return config


def _split_policy(policy: Any) -> tuple[Any, Config | None]:
    """The float type in a `dtype` argument, and the quantization that it names, if any."""
    if not (match := _POLICY.fullmatch(str(getattr(policy, "name", policy)))):
        return policy, None
    if match[1] != "int4":
        return match[3], resolve(match[1], None)
    return match[3], quantizers.Int4QuantizationConfig(block_size=-1 if match[2] in (None, "None") else int(match[2]))


class Quantizing(Layer):
    """A layer with `quantize`, whose config says whether that was called.

    Args:
        quantization_config: Calls `quantize` with this config once the layer is built.
    """

    _own_arguments: ClassVar[tuple[str, ...]] = ("quantization_config",)
    _modes: ClassVar[tuple[str, ...]] = ("int8", "int4")

    def __init__(self, *, quantization_config: Config | None = None, dtype: Any = None, **kwargs: Any) -> None:
        dtype, named = _split_policy(dtype)
        super().__init__(dtype=dtype, **kwargs)
        given = quantization_config or named
        self.quantization_config: Any = given and self._resolved(named and named.mode, given)

    def _resolved(self, mode: Any, config: Any) -> Config:
        config = resolve(mode, config)
        check_choice("quantization mode", config.mode, self._modes)
        return config

    @property
    def quantization_mode(self) -> str | None:
        return self.quantization_config and self.quantization_config.mode

    @property
    def dtype_policy(self) -> Policy:
        if (config := self.quantization_config) is None:
            return Policy(self._policy_name or self.dtype)
        mode = f"int4/{codes.block_size(config) or -1}" if config.mode == "int4" else config.mode
        return QuantizedDTypePolicy(mode, self._policy_name or self.dtype)

    @dtype_policy.setter
    def dtype_policy(self, policy: Any) -> None:
        dtype, config = _split_policy(policy)
        if Policy(dtype).variable_dtype != self.dtype or (config is None and self.quantization_config is not None):
            raise ValueError(f"{self.name!r} was made with the policy {self.dtype_policy.name!r}, got {policy!r}")
        if config is not None:
            self.quantize(config=config)
        self._take_policy(Policy(dtype))

    def quantize(self, mode: str | None = None, type_check: bool = True, config: Config | None = None) -> None:
        """Replaces the kernel or the table by frozen integer codes, for good. It makes files smaller, not calls faster.

        Args:
            mode: "int8", "int4", or for `Dense` "ternary". With a config it may be left out.
            type_check: Whether to refuse a subclass of yours, which may use the weight in a way of its own.
            config: A `quantizers.QuantizationConfig`, for other than the mode's usual settings.

        Examples:
            >>> layer = layers.Embedding(1000, 64)
            >>> layer.build()
            >>> layer.quantize("int8")
            >>> sum(weight.nbytes for weight in layer.get_weights())  # it was 256000
            68000
        """
        if type_check and not is_built_in(type(self)):
            raise NotImplementedError(f"{type(self).__name__} is a subclass. Pass type_check=False to quantize it")
        with blaming(self):
            config = self._resolved(mode, config)
            if not self.built:
                raise ValueError("quantize needs a built layer. Build it first")
            if self.quantization_config is not None:
                raise ValueError(f"it is quantized already, as {self.dtype_policy.name!r}")
            self._quantize(config)
        self.quantization_config = config

    def _quantize(self, config: Config) -> None:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return config if self.quantization_config is None else config | {"dtype": self.dtype_policy.name}


class Quantizable(Quantizing, Adaptable):
    """A layer that holds the weights to quantize. A subclass defines `_layouts`."""

    _coded: Mapping[str, Layout] = {}

    def _layouts(self) -> dict[str, Layout]:
        """The weights to quantize, by attribute."""
        raise NotImplementedError

    def _encoded(self, weight: Tensor, layout: Layout, config: Config) -> Codes:
        return codes.encode(weight, layout, config)

    def _holder(self, role: str) -> str:
        return f"_{role}" if role == self._role else role

    def _encode_all(self, config: Config) -> dict[str, Codes]:
        """It changes nothing, and raises whatever `quantize` would."""
        if config.mode == "ternary" and self.lora_enabled:
            raise ValueError("a ternary kernel cannot hold what LoRA adds to it")
        with Paused(), np.errstate(all="ignore"):
            return {role: self._encoded(self._floats(role), layout, config) for role, layout in self._layouts().items()}

    def _quantize(self, config: Config) -> None:
        layouts, encoded = self._layouts(), self._encode_all(config)
        floats = [self._floats(role) for role in layouts]
        for weights in (self._trainable_variables, self._non_trainable_variables):
            weights[:] = [weight for weight in weights if not any(weight is each for each in floats)]
        for role, (packed, scale, zero) in encoded.items():
            self._hold(self._holder(role), packed, role)
            self._hold(f"{role}_scale", scale)
            if zero is not None:
                self._hold(f"{role}_zero", zero)
            if zero is not None and role == self._role:  # each row's block, which Keras's files spell out
                shape, axis = layouts[role].matrix
                blocks = np.arange(shape[axis]) // (codes.block_size(config) or 1)
                self._hold("g_idx", ops.convert_to_tensor(blocks, "float32"))
        self._coded = layouts

    def _hold(self, attribute: str, values: Tensor, name: str | None = None) -> None:
        def initializer(shape: Any, dtype: Any) -> Tensor:
            return values

        weight = self.add_weight(values.shape, initializer, values.dtype, trainable=False, name=name or attribute)
        setattr(self, attribute, weight)

    def _adapt_if_asked(self) -> None:
        super()._adapt_if_asked()
        if self.quantization_config is not None:
            self._quantize(self.quantization_config)

    def _codes(self, role: str) -> Codes:
        return Codes(vars(self)[self._holder(role)], vars(self)[f"{role}_scale"], vars(self).get(f"{role}_zero"))

    def _floats(self, role: str) -> Any:
        if role not in self._coded:
            return vars(self)[self._holder(role)]
        return codes.decode(self._codes(role), self._coded[role], self.quantization_config)

    def _frozen_weight(self) -> Any:
        return self._floats(self._role)

    @property
    def inputs_quantizer(self) -> Any:
        return self.quantization_config and self.quantization_config.activation_quantizer

    def _rounded_input(self, x: Tensor, axes: Any = -1) -> Tensor:
        """The input as its quantizer leaves it. Gradients pass the rounding by."""
        if self.quantization_config is None or self.inputs_quantizer is None or not x.size:
            return x
        with Paused():
            whole, scale = self.inputs_quantizer(x, axis=axes)
            rounded = ops.cast(whole, x.dtype) / scale
        return rounded + (x - ops.stop_gradient(x))

    def _stored_weights(self) -> list[Variable]:
        """In the order of Keras's files: the main weight's codes, the bias, and then the rest as it was made."""
        weights = super()._stored_weights()
        return sorted(weights, key=lambda each: each is not vars(self)[f"_{self._role}"]) if self._coded else weights

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        values: dict[int, Any] = {id(weight): weight for weight in self._stored_weights()}
        if not self._coded:
            return super().save_own_variables(store)
        if self.lora_enabled:  # rounding the sum loses much of the change, so the parts are kept as well
            store.update({f"unmerged_{index}": weight.numpy() for index, weight in enumerate(self._own_weights())})
            merged = self._encoded(getattr(self, self._role), self._coded[self._role], self.quantization_config)
            values |= {
                id(old): new for old, new in zip(self._codes(self._role), merged, strict=True) if old is not None
            }
        store.update({str(index): value.numpy() for index, value in enumerate(values.values())})

    def load_own_variables(self, store: Mapping[str, Any]) -> None:
        count = sum(key.startswith("unmerged_") for key in store)
        parts = [store[f"unmerged_{index}"] for index in range(count if self.lora_enabled else 0)]
        if parts and [np.shape(part) for part in parts] == [weight.shape for weight in self._own_weights()]:
            self._assign_all(self._own_weights(), parts)
        else:
            super().load_own_variables({key: store[key] for key in store if not key.startswith("unmerged_")})
