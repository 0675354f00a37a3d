"""Layers that pass their input on: as it is, or to a function."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

from layerkit import regularizers
from layerkit._common import nest
from layerkit._common.config import CustomObjectScope, custom_object, deserialize, serialize
from layerkit._common.context import context
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import bare
from layerkit.layers.base.output_masks import refuse_lost_padding
from layerkit.layers.base.structures import masks_of, shapes_of, symbolic_like

__all__ = ["Identity", "ActivityRegularization", "Lambda"]


class Identity(Layer):
    """Gives its input back, which may be any structure of tensors.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.Identity(name="features")(np.array([[1, 2]])).tolist()
        [[1, 2]]
    """

    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return inputs

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> Any:
        def twin(x: Any) -> KerasTensor:
            return KerasTensor(x.shape, self.dtype if self.autocast and "float" in x.dtype else x.dtype)

        return nest.map_leaves(twin, inputs) if type(self).call is Identity.call else self._probe((inputs,), kwargs)


class ActivityRegularization(Identity):
    """Gives its input back, and adds a penalty on it to the loss, as a mean over the samples.

    Args:
        l1: The factor for the sum of the absolute values.
        l2: The factor for the sum of the squares.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layer = layers.ActivityRegularization(l2=0.5)
        >>> layer(np.array([[1.0, 3.0]])).tolist(), float(layer.losses[0])
        ([[1.0, 3.0]], 5.0)
    """

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **kwargs: Any) -> None:
        kwargs.pop("activity_regularizer", None)  # older configs repeat l1 and l2 there
        super().__init__(activity_regularizer=regularizers.L1L2(l1, l2), **kwargs)
        self.l1, self.l2 = l1, l2

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "activity_regularizer"}


def _parameter_names(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # NumPy's and Python's own functions may have no signature
        return set()


class Lambda(MaskAware):
    """A function as a layer.

    Files hold no code, so loading one takes `custom_objects={name: function}`, with the name of the layer or of the
    function.

    Args:
        function: Called as `function(inputs, **arguments)`, with `training` and `mask` too if it takes them.
        output_shape: A sample's shape, or a function of the input's shape. Needed only if `function` cannot run on
            zeros.
        mask: A function of the input and its mask that gives the output's mask. None leaves that to the ops.
        arguments: Further keyword arguments for `function`.

    Shapes:
        Those of `function`.

    Examples:
        >>> layers.Lambda(lambda x, power: x**power, arguments={"power": 2})(np.array([[3.0]])).tolist()
        [[9.0]]
    """

    _passes_types = True

    def __init__(
        self,
        function: Callable[..., Any],
        output_shape: Any = None,
        mask: Any = None,
        arguments: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise ValueError(f"function must be callable, got {function!r:.100}")
        self.function, self._output_shape, self.mask = function, output_shape, mask
        self.arguments = dict(arguments or {})
        self.supports_masking = mask is not None
        self._wanted = _parameter_names(function) & {"mask", "training"}

    def call(self, inputs: Any, mask: Any = None, training: bool | None = None) -> Any:
        offered = {"mask": mask, "training": training}
        arguments = {name: offered[name] for name in self._wanted} | self.arguments
        if not self._ops_carry_masks:
            outputs = self.function(nest.map_leaves(bare, inputs), **arguments)
            return outputs if self.mask is None else nest.map_leaves(bare, outputs)
        masks_taken = context.masks_taken
        outputs = self.function(inputs, **arguments)
        if mask is not None and "mask" not in self._wanted and masks_taken == context.masks_taken:
            try:
                refuse_lost_padding(outputs, mask)
            except ValueError:
                raise ValueError(
                    "its input is padded, and there is no telling which steps of its output are real. Give it a mask="
                    " function, or respect_mask=False to let the padding count"
                ) from None
        return outputs

    @property
    def _ops_carry_masks(self) -> bool:  # type: ignore[override]
        return self.respect_mask and self.mask is None

    def _departs_from_keras(self, mask: Any) -> bool:
        return self.mask is None

    def _takes_halves(self) -> bool:
        return True

    def _may_make_masks(self) -> bool:
        return True

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> Any:
        if self._output_shape is None:
            return self._probe((inputs,), kwargs)
        if self._follows(masks_of(inputs)):  # only running it shows what becomes of the mask
            with contextlib.suppress(Exception):
                return self._probe((inputs,), kwargs)
        if callable(self._output_shape):
            return symbolic_like(self._output_shape(shapes_of(inputs)), self.compute_dtype)
        batch = nest.flatten(inputs)[0].shape[0]
        samples = symbolic_like(self._output_shape, self.dtype)
        return nest.map_leaves(lambda sample: KerasTensor((batch, *sample.shape), self.compute_dtype), samples)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return shapes_of(self.compute_output_spec(symbolic_like(input_shape, self.dtype)))

    def _serialize_argument(self, name: str, value: Any) -> Any:
        if name == "function" and not hasattr(value, "__name__") and not hasattr(value, "get_config"):
            return serialize(value) | {"config": "<lambda>"}  # such as a partial: it has no name to go by
        return super()._serialize_argument(name, value)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"output_shape": serialize(self._output_shape)}
        return {name: value for name, value in config.items() if value is not None}

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None, safe_mode: bool | None = None
    ) -> Self:
        """No code is read from a config, whatever `safe_mode` says."""
        rest = {key: value for key, value in config.items() if not key.endswith(("_type", "module"))}
        name, shape = rest.get("name"), rest.pop("output_shape", None)
        with CustomObjectScope(custom_objects):
            function = _function(rest.pop("function", None), name, name)
            mask = None if (mask := rest.pop("mask", None)) is None else _function(mask, name, f"{name}_mask")
            # What a function said of the shape is found again by running the layer.
            is_plain = all(size is None or isinstance(size, int) for size in nest.flatten(shape))
            return cls(function, shape if is_plain else None, mask, **deserialize(rest))


def _function(description: Any, layer_name: Any, key: Any) -> Callable[..., Any]:
    """The function that the caller gave under `key`, or else the one that a description names."""
    if callable(found := description if callable(description) else custom_object(key)):
        return found
    if isinstance(description, str):
        description = {"class_name": "function", "config": description}
    if isinstance(description, dict) and description.get("class_name") != "__lambda__":
        try:
            return deserialize(description)
        except ValueError:
            pass
    raise ValueError(
        f"The Lambda layer {layer_name!r} needs its function, and code is never read from a file or a config."
        f" Pass it as custom_objects={{{key!r}: function}}"
    )
