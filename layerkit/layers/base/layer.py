"""The base class of layers and models: building, and calling on real or symbolic tensors."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from layerkit import activations, ops, regularizers
from layerkit._common import checks, nest, transaction
from layerkit._common.config import Configurable, is_built_in
from layerkit._common.context import context
from layerkit._common.names import unique_name
from layerkit._common.settings import compute_dtype
from layerkit.autodiff.symbolic import KerasTensor, Node, infer_outputs, inherit_origin, is_symbolic, symbolic_leaves
from layerkit.autodiff.tensor import Origin, Tensor
from layerkit.layers.base.calling import (
    CallSignature,
    blame,
    blaming,
    signature_of,
    warn_if_mask_is_lost,
    warn_of_strays,
)
from layerkit.layers.base.construction import (
    INPUT_ARGUMENTS,
    Derived,
    checked_constructor,
    declared_shape,
    recorded_build,
)
from layerkit.layers.base.copying import Copyable
from layerkit.layers.base.input_spec import check_inputs
from layerkit.layers.base.spans import with_measured_origin
from layerkit.layers.base.structures import mask_of, masks_of, shapes_of, symbolic_like
from layerkit.mixed_precision import Policy
from layerkit.ops.basic.core import as_tensor

__all__ = ["Layer"]

Arguments = tuple[Any, ...]


class Layer(Copyable, Configurable):
    """A function of tensors, with weights.

    A subclass makes its weights in `build(input_shape)`, with `add_weight`, and computes in `call(inputs)`, which may
    also take `training` and `mask`. Without a `compute_output_shape`, shapes are found by running `call`.
    """

    _own_arguments: ClassVar[tuple[str, ...]] = ("activity_regularizer", "autocast")
    _casts_integers = False  # whether integer and boolean inputs become floats, as float inputs of another width do
    _starts_sequences = False  # whether dynamic k-max pooling measures lengths at this layer's output
    supports_masking = False
    input_spec: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        own = vars(cls)
        if "__init__" in own and is_built_in(cls):
            cls.__init__ = checked_constructor(own["__init__"])  # type: ignore[method-assign]
        if "build" in own:
            cls.build = recorded_build(own["build"])  # type: ignore[method-assign]
        if "compute_mask" in own and "supports_masking" not in own:
            cls.supports_masking = True
        cls._own_arguments = tuple(
            {name: None for base in cls.__mro__ for name in vars(base).get("_own_arguments", ())}
        )

    def __init__(
        self,
        *,
        activity_regularizer: Any = None,
        trainable: bool = True,
        dtype: Any = None,
        autocast: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if name is not None and (not isinstance(name, str) or "/" in name):
            raise ValueError(f"name must be a string without '/', got {name!r}")
        super().__init__(trainable)
        self.name = name or unique_name(type(self).__name__)
        self.dtype, self.autocast, self.built = compute_dtype(dtype), autocast, False
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self._inbound_nodes: list[Node] = []
        self._build_shapes: dict[str, Any] | None = None
        self._first_weights = kwargs.pop("weights", None)
        self._batch_input_shape = declared_shape(*(kwargs.pop(argument, None) for argument in INPUT_ARGUMENTS))
        checks.refuse_arguments(type(self), kwargs)

    # What a subclass overrides.

    @recorded_build
    def build(self, input_shape: Any) -> None:
        """Makes the weights, once the input's shape is known."""

    def call(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define a call method")

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        """The output's mask, for a layer that `supports_masking`."""
        return previous_mask

    def compute_output_shape(self, input_shape: Any) -> Any:
        inputs = symbolic_like(input_shape, self.dtype)
        self._prepare((inputs,), {})
        return shapes_of(self._probe((inputs,), {}))

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """The symbolic result for symbolic arguments."""
        method = type(self).compute_output_shape
        # A built-in rule says nothing about a user's subclass that computes something else.
        if method is Layer.compute_output_shape or (is_built_in(method) and not is_built_in(self.call)):
            return self._probe(args, kwargs)
        if not is_built_in(self.call) and not all(layer.built for layer in self._sublayers()):
            with contextlib.suppress(Exception):  # a layer that cannot run on zeros is built by its first real call
                self._probe(args, kwargs)
        shapes = self._shape_arguments(self.compute_output_shape, args, kwargs)
        return symbolic_like(self.compute_output_shape(*shapes[0], **shapes[1]), self._output_dtype(args[0]))

    def _output_dtype(self, inputs: Any) -> str:
        return self.dtype

    def _check_values(self, values: Any) -> None:
        """Raises if the layer would refuse this array as its input. `fit` asks before its first step."""

    def _refuse_bad_values(self, values: Any) -> None:
        with blaming(self):
            self._check_values(values)

    # Calling.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if len(args) == 1 and not kwargs and type(x := args[0]) is Tensor:
                return self._run((x if x.data.dtype == self.dtype else self._convert(x),), kwargs)
            args, kwargs = self._bind(args, kwargs)
            if is_symbolic(args) or is_symbolic(kwargs.values()):
                return self._connect(args, kwargs)
            kwargs = {name: value if "mask" in name else self._convert_leaves(value) for name, value in kwargs.items()}
            return self._run((self._convert_input(args[0]), *map(self._convert_leaves, args[1:])), kwargs)
        except Exception as error:
            blame(self, error)
            raise

    def _bind(self, args: Arguments, kwargs: dict[str, Any]) -> tuple[Arguments, dict[str, Any]]:
        """Puts the input first, and `training` and `mask` among the keywords."""
        names = signature_of(self.call).positional
        if not args:
            if not names or names[0] not in kwargs:
                raise ValueError("expected an input as the first argument, got none")
            args = (kwargs.pop(names[0]),)
        for index, name in enumerate(names[: len(args)]):
            if name in ("training", "mask") and len(args) <= len(names):
                return args[:index], dict(zip(names[index:], args[index:], strict=False)) | kwargs
        return args, kwargs

    def _convert(self, value: Any) -> Any:
        if not (isinstance(value, Tensor) or hasattr(value, "__array__") or hasattr(value, "__cuda_array_interface__")):
            return value
        x = as_tensor(value)
        return as_tensor(x, self.dtype) if self._casts_integers or (self.autocast and x.data.dtype.kind == "f") else x

    def _convert_leaves(self, value: Any) -> Any:
        return nest.map_leaves(self._convert, value)

    def _convert_input(self, value: Any) -> Any:
        if nest.is_literal(value) and value:
            return self._convert(as_tensor(value, self.dtype if self._casts_integers else None))
        return self._convert_leaves(value)

    def _shape_arguments(
        self, method: Any, args: Arguments, kwargs: dict[str, Any]
    ) -> tuple[Arguments, dict[str, Any]]:
        """What to pass to `build` or `compute_output_shape`: one shape, or `x_shape` for each argument `x`."""
        wanted = signature_of(method).positional
        given = dict(zip(signature_of(self.call).positional, args, strict=False)) | kwargs
        named = {name: shapes_of(given[name[:-6]]) for name in wanted if name.endswith("_shape") and name[:-6] in given}
        if len(wanted) > 1 and named:
            return (), named
        return ((shapes_of(args[0]),) if inspect.signature(method).parameters else ()), {}

    def _prepare(self, args: Arguments, kwargs: dict[str, Any]) -> None:
        """Checks the input, and builds the layer for it if need be."""
        if self.input_spec is not None:
            check_inputs(self.input_spec, args[0])
        if not self.built:
            self._build_for(args, kwargs)
            if context.in_call:
                context.built_in_call.append(self)
            if self.input_spec is not None:
                check_inputs(self.input_spec, args[0])
        if self._first_weights is not None:
            with transaction.permanent():
                self.set_weights(self._first_weights)
            self._first_weights = None

    def _build_for(self, args: Arguments, kwargs: dict[str, Any]) -> None:
        positional, named = self._shape_arguments(self.build, args, kwargs)
        self.build(*positional, **named)

    def _run(self, args: Arguments, kwargs: dict[str, Any]) -> Any:
        self._prepare(args, kwargs)
        signature, inputs = signature_of(self.call), args[0]
        outer_training, is_nested = context.training, context.in_call
        training = kwargs.pop("training", None)
        if training is None:
            training = signature.default_training if outer_training is None else outer_training
        mask = self._pass_on(signature, args, kwargs, training)
        if type(mask) is type(inputs) is Tensor:
            args = (with_measured_origin(inputs, mask), *args[1:])
            inputs = args[0]
        if not is_nested and context.added_losses:
            for layer in self._flatten_layers():
                context.added_losses.pop(layer, None)
        if context.observer is not None:
            context.observer(self, args, kwargs)
        context.training, context.in_call = training, True
        try:
            outputs = self.call(*args, **kwargs)
        except BaseException:
            context.built_in_call.clear()
            raise
        finally:
            context.training, context.in_call = outer_training, is_nested
        if context.built_in_call and not is_nested:
            warn_of_strays(self)
        if self.activity_regularizer is not None:
            for output in nest.flatten(outputs):
                self.add_loss(ops.divide(self.activity_regularizer(output), max(len(output), 1) if output.ndim else 1))
        if self.supports_masking and (mask is not None or self._may_make_masks()):
            outputs = self._attach_masks(outputs, lambda: self.compute_mask(inputs, mask))
        if type(outputs) is Tensor and type(inputs) is Tensor and inputs.origin is not None:
            outputs.origin = outputs.origin or inputs.origin
        else:
            inherit_origin(outputs, inputs)
        return outputs

    def _pass_on(self, signature: CallSignature, args: Arguments, kwargs: dict[str, Any], training: Any) -> Any:
        """Adds `training` and masks to the keywords, where `call` takes them. Returns the input's mask."""
        if training is not None and "training" in signature.names:
            kwargs["training"] = training
        mask = kwargs.pop("mask", None)
        if mask is None:
            mask = masks_of(args[0])
        elif not is_symbolic([mask]):
            mask = as_tensor(mask) if nest.is_literal(mask) else nest.map_leaves(_optional_tensor, mask)
        if mask is not None and "mask" in signature.names:
            kwargs["mask"] = mask
        for name in signature.masked_arguments:
            if kwargs.get(f"{name}_mask") is None:
                given = dict(zip(signature.positional, args, strict=False)) | kwargs
                kwargs[f"{name}_mask"] = masks_of(given.get(name))
        return mask

    def _may_make_masks(self) -> bool:
        """Whether the output can have a mask when the input has none."""
        return not is_built_in(self.compute_mask)

    @staticmethod
    def _attach_masks(outputs: Any, compute: Callable[[], Any]) -> Any:
        leaves = nest.flatten(outputs)
        if all(getattr(leaf, "mask", True) is not None for leaf in leaves):
            return outputs
        for index, mask in enumerate(nest.flatten(compute())[: len(leaves)]):
            if mask is not None and getattr(leaves[index], "mask", True) is None:
                leaves[index] = leaves[index].with_mask(as_tensor(mask))
        return nest.pack_like(outputs, leaves)

    # Calling on symbolic tensors.

    def _probe(self, args: Arguments, kwargs: dict[str, Any]) -> Any:
        losses = {layer: list(terms) for layer, terms in context.added_losses.items()}
        try:
            return infer_outputs(self, args, kwargs)
        finally:
            context.added_losses.clear()
            context.added_losses.update(losses)

    def _connect(self, args: Arguments, kwargs: dict[str, Any]) -> Any:
        with context.changed(joins_graphs=True):  # `build` may make graphs of its own
            self._prepare(args, kwargs)
            outputs = self.compute_output_spec(*args, **kwargs)
        if any(isinstance(leaf, np.ndarray) for leaf in nest.flatten(outputs)):
            raise ValueError(
                "expected call to return tensors, got a NumPy array. Use layerkit.ops, which has gradients"
            )
        tensors, mask = symbolic_leaves(outputs), masks_of(args[0]) if kwargs.get("mask") is None else kwargs["mask"]
        if self.supports_masking and (mask is not None or self._may_make_masks()):
            is_passed_on = type(self).compute_mask is Layer.compute_mask
            masks = mask if is_passed_on else infer_outputs(self.compute_mask, (args[0], mask), {})
            for tensor, each in zip(tensors, nest.flatten(masks), strict=False):
                tensor.mask = each if tensor.mask is None else tensor.mask
        elif mask is not None and "mask" not in signature_of(self.call).names:
            warn_if_mask_is_lost(self, tensors)
        for tensor in tensors:
            if isinstance(tensor.mask, KerasTensor) and tensor.mask.node is None:
                Node(mask_of, (tensor,), {}, tensor.mask)
        if self._starts_sequences:
            outputs.origin = Origin(outputs.shape[1])
        inherit_origin(outputs, args[0])
        node = Node(self, args, kwargs, outputs)
        if context.joins_graphs:
            self._inbound_nodes.append(node)
        return outputs

    def _first_node(self, what: str) -> Node:
        if not self._inbound_nodes:
            raise AttributeError(f"{self.name!r} has no {what} yet: it has not been called on a symbolic tensor")
        return self._inbound_nodes[0]

    @property
    def input(self) -> Any:
        """The symbolic input of the layer's first use in a graph."""
        tensors = self._first_node("input").input_tensors
        return tensors[0] if len(tensors) == 1 else tensors

    @property
    def output(self) -> Any:
        """The symbolic output of the layer's first use in a graph."""
        tensors = self._first_node("output").output_tensors
        return tensors[0] if len(tensors) == 1 else tensors

    input_shape = Derived(lambda self: shapes_of(self.input))
    output_shape = Derived(lambda self: shapes_of(self.output))

    # Settings.

    dtype_policy = Derived(lambda self: Policy(self.dtype))

    @property
    def compute_dtype(self) -> str:
        return self.dtype

    variable_dtype = compute_dtype

    @property
    def path(self) -> str:
        return self.name

    def _serialize_argument(self, name: str, value: Any) -> Any:
        is_activation = name.endswith("activation") and callable(value)
        return activations.serialize(value) if is_activation else super()._serialize_argument(name, value)

    def get_build_config(self) -> dict[str, Any] | None:
        if not self._build_shapes:
            return None
        shapes = list(self._build_shapes.values())
        return {"input_shape": shapes[0]} if len(shapes) == 1 else {"shapes_dict": self._build_shapes}

    def build_from_config(self, config: Mapping[str, Any] | None) -> None:
        if config and not self.built and "input_shape" in config:
            self.build(shapes_of(symbolic_like(config["input_shape"], self.dtype)))
        elif config and not self.built and "shapes_dict" in config:
            self.build(**shapes_of(symbolic_like(dict(config["shapes_dict"]), self.dtype)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}, built={self.built}>"


def _optional_tensor(value: Any) -> Tensor | None:
    return None if value is None else as_tensor(value)
