"""The base class of layers and models: building, and calling on real or symbolic tensors."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, cast

import numpy as np

from layerkit import activations, ops, regularizers
from layerkit._common import checks, nest, transaction
from layerkit._common.advice import Advising
from layerkit._common.config import Configurable, is_built_in
from layerkit._common.context import Escape, context
from layerkit._common.names import unique_name
from layerkit.autodiff import tf_graphs
from layerkit.autodiff.annotations import inherit_origin, unshared
from layerkit.autodiff.precision import widened
from layerkit.autodiff.symbolic import KerasTensor, Node, infer_outputs, is_symbolic
from layerkit.autodiff.tape import watch_results
from layerkit.autodiff.tensor import Origin, Tensor
from layerkit.layers.base import changing, mixed, output_masks
from layerkit.layers.base.arguments import Arguments, add_masks, bound, shape_arguments, signature_of
from layerkit.layers.base.calling import (
    as_outputs,
    blame,
    blaming,
    check_layers_made_in_call,
    note_cut_gradient,
    outside_graphs,
)
from layerkit.layers.base.construction import (
    INPUT_ARGUMENTS,
    Derived,
    checked_constructor,
    declared_shape,
    one_builder,
    recorded_build,
)
from layerkit.layers.base.copying import Copyable
from layerkit.layers.base.input_spec import check_inputs
from layerkit.layers.base.spans import with_measured_origin
from layerkit.layers.base.structures import masks_of, shapes_of, symbolic_like
from layerkit.mixed_precision import Policy
from layerkit.ops.basic.core import as_tensor

__all__ = ["Layer"]


class Layer(Copyable, Configurable, Advising):
    """A function of tensors, with weights.

    A subclass makes its weights in `build(input_shape)`, with `add_weight`, and computes in `call(inputs)`, which may
    also take `training` and `mask`. Without a `compute_output_shape`, shapes are found by running `call`.

    Args:
        activity_regularizer: A penalty on the output, which is added to the loss.
        trainable: Whether training changes the weights.
        dtype: A type such as "float64", or a policy such as "mixed_float16". None is the global policy.
        autocast: Whether float inputs are cast to that type.
        name: What models, files and errors call the layer. By default it is made from the class's name.
        **kwargs: `input_shape`, for the first layer of a `Sequential`, and `weights`, the first values.

    Shapes:
        Whatever `call` takes and gives.

    Examples:
        >>> class Double(layers.Layer):
        ...     def call(self, x):
        ...         return 2 * x
        >>> Double()(np.array([[1.0, 2.0]])).tolist()
        [[2.0, 4.0]]
    """

    _own_arguments: ClassVar[tuple[str, ...]] = ("activity_regularizer", "autocast")
    _casts_integers = False  # whether integer and boolean inputs become floats, as float inputs of another width do
    _starts_sequences = False  # whether dynamic k-max pooling measures lengths at this layer's output
    _ops_carry_masks = False  # whether the ops in a built-in `call` pass masks on, as they do in a user's
    _passes_types = False  # whether its results have the types that the layers or functions inside it give
    _rounds = False  # whether it computes in its weights' type whatever its policy, and then rounds
    _half: str | None = None  # the type of its results, under a policy of half precision
    _policy_name: str | None = None  # of such a policy
    _input_half: str | None = None  # the type that its inputs are cast to, if it is a half
    _is_settled = False  # whether neither the constructor nor `build` is running
    _building: Any = None
    autograph_info__ = None  # tells TensorFlow's AutoGraph not to rewrite our source
    supports_masking = False
    input_spec: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        own = vars(cls)
        has_our_call = any("call" in vars(base) and is_built_in(base) for base in cls.__mro__ if base is not Layer)
        cls._rounds = has_our_call and not cls._passes_types
        if "__init__" in own or not hasattr(cls.__init__, "__wrapped__"):
            cls.__init__ = checked_constructor(cls.__init__)  # type: ignore[method-assign]
        if "build" in own:
            cls.build = recorded_build(own["build"])  # type: ignore[method-assign]
        if "compute_output_spec" in own and cls._rounds:
            cls.compute_output_spec = mixed.rounding_specs(own["compute_output_spec"])  # type: ignore[method-assign]
        if "compute_mask" in own and "supports_masking" not in own:
            cls.supports_masking = True
        cls._own_arguments = tuple(
            {name: None for base in cls.__mro__ for name in vars(base).get("_own_arguments", ())}
        )

    @checked_constructor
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
        if not isinstance(trainable, (bool, np.bool_, int)):
            raise ValueError(f"trainable must be True or False, got {trainable!r}")
        super().__init__(trainable)
        self.name = name or unique_name(type(self).__name__)
        self.autocast, self.built = autocast, False
        self._take_policy(Policy(dtype))
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self._inbound_nodes: list[Node] = []
        self._build_shapes: dict[str, Any] | None = None
        self._first_weights = kwargs.pop("weights", None)
        self._batch_input_shape = declared_shape(*(kwargs.pop(argument, None) for argument in INPUT_ARGUMENTS))
        checks.refuse_arguments(type(self), kwargs)
        if context.in_call:
            context.made_in_call.append(self)

    def _take_policy(self, policy: Policy) -> None:
        self.dtype = policy.variable_dtype
        if (is_half := policy.compute_dtype != self.dtype) or self._half:
            self._half, self._policy_name = (policy.compute_dtype, policy.name) if is_half else (None, None)
            self._input_half = self._half if self._takes_halves() else None

    def _takes_halves(self) -> bool:
        """Whether `call` is a user's, which is written for inputs of the `compute_dtype`."""
        return not (self._rounds or is_built_in(self.call))

    def __setattr__(self, name: str, value: Any) -> None:
        # Our own code, such as `adapt`, sets along with an argument whatever follows from it.
        is_ours = not self._is_settled or sys._getframe(1).f_globals.get("__name__", "").startswith("layerkit.")
        if name == "_name" and is_built_in(type(self)) and not is_ours:  # how scripts for tf.keras rename a layer
            name = "name"
        if is_ours or context.layer is self or name.startswith("_"):
            super().__setattr__(name, value)
        # What a layer's own method does to another, such as tying two kernels, is done again when a file is loaded.
        elif changing.is_weight(self, name) and not isinstance(sys._getframe(1).f_locals.get("self"), Layer):
            changing.change_weight(self, name, value)
        else:
            self._set_for_user(name, regularizers.get(value) if name == "activity_regularizer" else value)

    def _set_for_user(self, name: str, value: Any) -> None:
        """Sets an attribute for a user, on a layer that is finished."""
        if name in changing.derived_from(cast(type, type(self))):
            changing.change_argument(self, name, value)
        else:
            super().__setattr__(name, value)
        if "_arguments" in vars(self):
            changing.note_changed_argument(self, name, value)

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

    @mixed.rounding_specs
    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """The symbolic result for symbolic arguments."""
        method = type(self).compute_output_shape
        # A built-in rule says nothing about a user's subclass that computes something else.
        if method is Layer.compute_output_shape or (is_built_in(method) and not is_built_in(self.call)):
            return self._probe(args, kwargs)
        if not is_built_in(self.call) and not all(layer.built for layer in self._sublayers()):
            with contextlib.suppress(Exception):  # a layer that cannot run on zeros is built by its first real call
                self._probe(args, kwargs)
        shapes = shape_arguments(self.compute_output_shape, self.call, args, kwargs)
        return symbolic_like(self.compute_output_shape(*shapes[0], **shapes[1]), self._output_dtype(args[0]))

    def _output_dtype(self, inputs: Any) -> str:
        return self.compute_dtype

    def _check_values(self, values: Any) -> None:
        """Raises if the layer would refuse this array as its input. `fit` asks before its first step."""

    def _refuse_bad_values(self, values: Any) -> None:
        with blaming(self):
            self._check_values(values)

    # Calling.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if len(args) == 1 and not kwargs and type(x := args[0]) is Tensor:
                return self._run(
                    (x if x.storage.dtype == (self._input_half or self.dtype) else self._convert(x),), kwargs
                )
            args, kwargs = bound(signature_of(self.call), args, kwargs)
            if is_symbolic(args) or is_symbolic(kwargs.values()):
                return self._connect(args, kwargs)
            if tf_graphs.is_being_traced((args, kwargs)):
                return tf_graphs.call_in_graph(self, self._symbolic_outputs, args, kwargs, KerasTensor)
            named = {name: value if "mask" in name else self._convert_leaves(value) for name, value in kwargs.items()}
            outputs = self._run((self._convert_input(args[0]), *map(self._convert_leaves, args[1:])), named)
            return unshared(outputs, nest.flatten((args, kwargs)))
        except Exception as error:
            blame(self, error)
            raise

    def stateless_call(
        self,
        trainable_variables: Any,
        non_trainable_variables: Any,
        *args: Any,
        return_losses: bool = False,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """A call with these values for the variables, which stay as they are.

        Returns the outputs, the new values of the non-trainable variables, and if asked the losses.
        """
        if not self.built:
            raise ValueError(f"{self.name!r} has no variables yet: build it, or call it, before stateless_call")
        kept = self.non_trainable_variables
        with transaction.Transaction(rehearsal=True):
            self._stand_in_for(self.trainable_variables, trainable_variables)
            self._stand_in_for(kept, non_trainable_variables)
            results = self(*args, **kwargs), [variable.value for variable in kept]
            return (*results, self.losses) if return_losses else results

    def _convert(self, value: Any) -> Any:
        if not (isinstance(value, Tensor) or hasattr(value, "__array__") or hasattr(value, "__cuda_array_interface__")):
            return value
        x = as_tensor(value)
        is_cast = self._casts_integers or (self.autocast and x.storage.dtype.kind in "fV")  # bfloat16 is of the kind V
        if is_cast or (self._rounds and x.dtype == self._half):
            return as_tensor(x, self._input_half or self.dtype)
        return x

    def _convert_leaves(self, value: Any) -> Any:
        return nest.map_leaves(self._convert, value)

    def _convert_input(self, value: Any) -> Any:
        if nest.is_literal(value) and value:
            return self._convert(as_tensor(value, self.dtype if self._casts_integers else None))
        return self._convert_leaves(value)

    def _prepare(self, args: Arguments, kwargs: dict[str, Any]) -> None:
        """Checks the input, and builds the layer for it if need be."""
        if self.input_spec is not None:
            check_inputs(self.input_spec, args[0])
        if not self.built or self._building is not None or self._first_weights is not None:
            with one_builder(self):
                if not self.built:
                    self._build_for(args, kwargs)
                if self._first_weights is not None:
                    with transaction.permanent():
                        self.set_weights(self._first_weights)
                    self._first_weights = None
            if self.input_spec is not None:
                check_inputs(self.input_spec, args[0])

    def _build_for(self, args: Arguments, kwargs: dict[str, Any]) -> None:
        positional, named = shape_arguments(self.build, self.call, args, kwargs)
        self.build(*positional, **named)

    def _run(self, args: Arguments, kwargs: dict[str, Any]) -> Any:
        self._prepare(args, kwargs)
        signature, is_users = signature_of(self.call), not is_built_in(self.call)
        outer = context.training, context.layer, context.carries_masks, context.has_escaped
        caller, training = outer[1], kwargs.pop("training", None)
        is_lone = not (is_users or kwargs) and len(args) == 1 and caller is not None and not is_built_in(caller.call)
        if training is None:
            training = signature.default_training if outer[0] is None else outer[0]
        if training is not None and "training" in signature.names:
            kwargs["training"] = training
        if (mask := add_masks(signature, args, kwargs)) is not None:
            masks_taken = context.masks_taken
            context.masks_taken += "mask" in signature.names
            if type(mask) is type(args[0]) is Tensor:
                args = (with_measured_origin(args[0], mask), *args[1:])
        context.masks_taken += bool(signature.masked_arguments)
        if caller is None and context.added_losses:
            for layer in self._flatten_layers():
                context.added_losses.pop(layer, None)
        if context.observer is not None:
            context.observer(self, args, kwargs)
        try:
            context.training, context.layer, context.has_escaped = training, self, Escape.NONE
            context.carries_masks = is_users or self._ops_carry_masks
            faster = context.lone_layers if is_lone and type(args[0]) is Tensor else None
            if self._half or (caller is not None and caller._half):
                outputs = mixed.call(self, caller, args, kwargs)
            elif faster is None or (outputs := faster(self, args[0])) is None:
                outputs = self.call(*args, **kwargs)
            if type(outputs) is not Tensor:
                outputs = as_outputs(outputs, args)
            if context.has_escaped:
                note_cut_gradient(self, outputs)
        except BaseException:
            context.made_in_call.clear()
            raise
        finally:
            context.training, context.layer, context.carries_masks, context.has_escaped = outer
        if caller is None and context.made_in_call:
            check_layers_made_in_call(self)
        if context.tapes and (caller is None or not is_built_in(caller.call)):
            watch_results(outputs)
        if self.supports_masking:
            outputs = output_masks.with_moved_mask(self._with_masks(outputs, args[0], mask), args[0])
        elif mask is not None and is_users and masks_taken == context.masks_taken:
            output_masks.refuse_lost_padding(outputs, mask)
        if self.activity_regularizer is not None:  # once the masks are known, so that padding costs nothing
            for output in map(widened, nest.flatten(outputs)):
                self.add_loss(ops.divide(self.activity_regularizer(output), max(len(output), 1) if output.ndim else 1))
        inherit_origin(outputs, args[0])
        return outputs

    def _may_make_masks(self) -> bool:
        """Whether the output can have a mask when the input has none."""
        return not is_built_in(self.compute_mask)

    def _with_masks(self, outputs: Any, inputs: Any, mask: Any) -> Any:
        if mask is None and not self._may_make_masks():
            return outputs

        def compute() -> Any:
            if type(self).compute_mask is Layer.compute_mask:
                return mask
            with context.changed(carries_masks=False):
                is_real = not is_symbolic([inputs])
                return (
                    self.compute_mask(inputs, mask) if is_real else infer_outputs(self.compute_mask, (inputs, mask), {})
                )

        return output_masks.with_masks(outputs, compute, not is_built_in(self.compute_mask), mask is not None)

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
        if self.supports_masking:
            mask = masks_of(args[0]) if kwargs.get("mask") is None else kwargs["mask"]
            outputs = self._with_masks(outputs, args[0], mask)
        if self._starts_sequences:
            outputs.annotations = outputs.annotations._replace(origin=Origin(outputs.shape[1]))
        inherit_origin(outputs, args[0])
        node = Node(self, args, kwargs, outputs)
        if context.joins_graphs:
            self._inbound_nodes.append(node)
        return outputs

    def _symbolic_outputs(self, *args: Any, **kwargs: Any) -> Any:
        with outside_graphs():
            return self(*args, **kwargs)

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

    input_dtype = Derived(lambda self: self.compute_dtype)

    @property
    def dtype_policy(self) -> Policy:
        return Policy(self._policy_name or self.dtype)

    @dtype_policy.setter
    def dtype_policy(self, policy: Any) -> None:
        if (policy := Policy(policy)).variable_dtype != self.dtype and self.built:
            raise ValueError(f"{self.name!r} is built for {self.dtype}, so its policy cannot become {policy.name!r}")
        self._take_policy(policy)

    @property
    def compute_dtype(self) -> str:
        return self._half or self.dtype

    @property
    def variable_dtype(self) -> str:
        return self.dtype

    @property
    def path(self) -> str:
        return self.name

    def _serialize_argument(self, name: str, value: Any) -> Any:
        if name == "dtype" and self._policy_name:
            return self._policy_name
        is_activation = name.endswith("activation") and callable(value)
        return activations.serialize(value) if is_activation else super()._serialize_argument(name, value)

    def get_build_config(self) -> dict[str, Any] | None:
        if self._build_shapes is None:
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
