"""Walks a model, and has each layer and op converted."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from layerkit import ops
from layerkit._common import nest, transaction
from layerkit._common.config import is_built_in
from layerkit._common.context import context
from layerkit.autodiff import real_steps
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.symbolic import KerasTensor, Node, symbolic_leaves
from layerkit.backend.halves import HALVES
from layerkit.layers import Layer, Softmax
from layerkit.layers.base.arguments import signature_of
from layerkit.layers.base.structures import masks_of
from layerkit.models.onnx.builder import Unsupported, Value
from layerkit.models.storage.file_config import replay
from layerkit.models.training.trainer import Trainer


class Converters(NamedTuple):
    layers: Mapping[type, Callable[..., Any]]
    ops: Mapping[str, Callable[..., Any]]
    needs_absent_mask_rule: Callable[[Layer, Any], bool]
    setting_masks: tuple[type, ...]  # the layers that give their output its mask themselves, or none
    traced_unmasked: tuple[type, ...]  # those that have a mask rule, and are traced where no mask reaches them


class _Refused(ValueError):
    """Names its layer already."""


class Exporter:
    """Calls layers and ops on `Value`s."""

    def __init__(self, converters: Converters) -> None:
        self._converters = converters
        self._expanding: list[str] = []

    def call(self, operation: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(operation, Layer):
            return self._call_op(operation, args, kwargs)
        carries = not is_built_in(operation.call) or operation._ops_carry_masks or isinstance(operation, Trainer)
        try:
            with context.changed(carries_masks=carries):
                return self._call_layer(operation, args, kwargs)
        except _Refused:
            raise
        except (Unsupported, ValueError, TypeError, AttributeError) as error:
            reason = error if isinstance(error, Unsupported) else f"its call cannot be followed ({error})"
            label = f"{operation.name!r} ({type(operation).__name__})"
            raise _Refused(f"The layer {label} cannot be exported to ONNX: {reason}") from error

    def _call_layer(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs.pop("training", None):
            raise Unsupported("it is called with training=True")
        if (mask := kwargs.pop("mask", None)) is not None:
            if not isinstance(args[0], Value) or not isinstance(mask, Value):
                raise Unsupported("it is given masks by hand")
            args = (args[0].replace(mask=mask.cast("bool")), *args[1:])
        if hasattr(layer, "_runs_graph") and layer._runs_graph():
            graph = layer._graph
            pairs = zip(graph.arrange(args[0]), graph.inputs, strict=True)
            return replay(graph, [x.cast(y.dtype) if graph.has_fixed_sizes else x for x, y in pairs], self.call)

        def convert(x: Any) -> Any:
            is_cast = isinstance(x, Value) and (layer._casts_integers or (layer.autocast and "float" in x.dtype))
            return x.cast(layer.dtype) if is_cast else x

        args, kwargs = nest.map_leaves(convert, (args, kwargs))
        sources = [x for x in nest.flatten(args) if isinstance(x, Value)]
        if self._converters.needs_absent_mask_rule(layer, masks_of(args[0])):
            raise Unsupported("a mask reaches it")
        known = self._converters.layers
        converter = next((known[cls] for cls in type(layer).__mro__ if cls in known), None)
        if converter is not None and is_built_in(layer.call):
            result = layer.compute_output_spec(*_symbolic(args), **_symbolic(kwargs))
            outputs = _with_specs(converter(self, layer, result, *args, **kwargs), result)
        else:
            outputs = self._trace_layer(layer, args, kwargs, sources[0])
        sets_mask = is_built_in(layer.call) and isinstance(layer, self._converters.setting_masks)
        return nest.map_leaves(lambda y: _passed_on(y, sources[0], layer.supports_masking and not sets_mask), outputs)

    def _trace_layer(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any], source: Value) -> Any:
        names = signature_of(layer.call).names
        uses_mask = "mask" in names and (isinstance(layer, Softmax) or not is_built_in(layer.call))
        changes_mask = layer.supports_masking and type(layer).compute_mask is not Layer.compute_mask
        changes_mask = changes_mask and not (
            isinstance(layer, self._converters.traced_unmasked) and is_built_in(type(layer))
        )
        if changes_mask or (source.mask is not None and (uses_mask or "mask" in getattr(layer, "_wanted", ()))):
            raise Unsupported("it works on a mask")
        return self.trace(layer.call, *args, **kwargs, **({"training": False} if "training" in names else {}))

    def _call_op(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, carries = getattr(function, "__name__", repr(function)), context.carries_masks
        if hasattr(function, "drops_masks"):
            function, carries = function.__wrapped__, False
        if function not in OPS.values() or name in self._expanding:
            raise Unsupported(f"the op {name!r} has no ONNX form")
        sources = [x for x in nest.flatten((args, kwargs)) if isinstance(x, Value)]
        masked = [x for x in sources if x.mask is not None and carries]
        if len({id(x.mask) for x in masked}) > 1:
            raise Unsupported(f"the op {name!r} joins sequences with different masks")
        if masked and real_steps.heeds_padding(function, *_symbolic((args, kwargs), with_masks=True)):
            outputs = self._on_real_steps(function, args, kwargs, masked[0].mask)
        elif name in self._converters.ops:
            result = function(*_symbolic(args), **_symbolic(kwargs))
            bound = inspect.signature(function).bind(*args, **kwargs)
            outputs = _with_specs(
                self._converters.ops[name](sources[0].builder, result, *bound.args, **bound.kwargs), result
            )
        else:
            self._expanding.append(name)
            try:
                with context.changed(carries_masks=False):
                    outputs = self.trace(inspect.unwrap(function), *args, **kwargs)
            except (ValueError, TypeError, AttributeError) as error:
                raise Unsupported(f"the op {name!r} has no ONNX form") from error
            finally:
                self._expanding.pop()
        source, keeps_mask = (masked or sources)[0], False
        if masked:
            keeps_mask = _keeps_mask(function, args, kwargs, source)
        return nest.map_leaves(lambda y: _passed_on(y.replace(mask=None), source, keeps_mask), outputs)

    def _on_real_steps(self, function: Callable[..., Any], args: Any, kwargs: Any, mask: Any) -> Any:
        """Converts an op that leaves the padding out."""
        if (rule := real_steps.TRACEABLE.get(function.__name__)) is None:
            raise Unsupported(f"the op {function.__name__!r} works along the steps of masked sequences")
        are_masked = [getattr(x, "mask", None) is not None for x in nest.flatten((args, kwargs))]

        def apply(args: Any, kwargs: Any, mask: Any) -> Any:
            masked = {id(x) for x, flag in zip(nest.flatten((args, kwargs)), are_masked, strict=True) if flag}

            def find(x: Any) -> real_steps.Real | None:
                if id(x) not in masked:
                    return None
                where = ops.expand_dims(mask, tuple(range(mask.ndim, x.ndim))) if x.ndim > mask.ndim else mask
                return real_steps.Real(where, frozenset(range(mask.ndim)))

            result = rule(function, real_steps.bound(function, args, kwargs), find)
            return function(*args, **kwargs) if result is None else result

        with context.changed(carries_masks=False):
            return self.trace(apply, args, kwargs, mask)

    def trace(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Runs a function on symbolic tensors, and converts the layers and ops that it called."""
        symbolic = _symbolic((args, kwargs))
        pairs = zip(nest.flatten(symbolic), nest.flatten((args, kwargs)), strict=True)
        values = {twin: value for twin, value in pairs if isinstance(value, Value)}
        with transaction.Transaction(rehearsal=True) as attempt:
            outputs = function(*symbolic[0], **symbolic[1])
            if attempt.changes:
                raise Unsupported("it draws random numbers or changes its state")

        def fill(leaf: Any) -> Any:
            return values[leaf] if isinstance(leaf, KerasTensor) else leaf

        for node in _nodes_between(values, outputs):
            result = self.call(node.operation, *nest.map_leaves(fill, node.args), **nest.map_leaves(fill, node.kwargs))
            values.update(zip(node.output_tensors, (y for y in nest.flatten(result) if y is not None), strict=True))
        return nest.map_leaves(fill, outputs)


def _keeps_mask(op: Callable[..., Any], args: Any, kwargs: Any, source: Value) -> bool:
    """Whether an op's results have the mask of `source`, or none. It is tried on a mask with a pattern."""

    def trial(x: Any) -> Any:
        if not isinstance(x, Value):
            return x
        tensor = ops.ones([size or 5 for size in x.shape], x.dtype)
        pattern = np.random.default_rng(0).random(tensor.shape[:2]) < 0.5
        return tensor if x.mask is None else tensor.with_mask(ops.convert_to_tensor(pattern))

    with transaction.Transaction(rehearsal=True), context.changed(carries_masks=True):
        results = nest.flatten(op(*nest.map_leaves(trial, args), **nest.map_leaves(trial, kwargs)))
    if all(y.mask is None for y in results):
        return False
    if not all(y.mask is not None and np.array_equal(y.mask, trial(source).mask) for y in results):
        raise Unsupported(f"the op {op.__name__!r} moves the steps of masked sequences")
    return True


def _nodes_between(known: Any, outputs: Any) -> list[Node]:
    ordered: dict[Node, None] = {}
    waiting = symbolic_leaves(outputs)
    while waiting:
        tensor = waiting.pop()
        if tensor in known or tensor.node in ordered:
            continue
        if tensor.node is None or not tensor.node.input_tensors:
            raise Unsupported("it uses a symbolic tensor from outside its call")
        if missing := [x for x in tensor.node.input_tensors if x not in known and x.node not in ordered]:
            waiting += [tensor, *missing]
        else:
            ordered[tensor.node] = None
    return list(ordered)


def _symbolic(structure: Any, with_masks: bool = False) -> Any:
    def twin(x: Value) -> KerasTensor:
        y = KerasTensor(x.shape, x.dtype)
        return y.detached(mask=_symbolic(x.mask)) if with_masks else y

    return nest.map_leaves(lambda x: twin(x) if isinstance(x, Value) else x, structure)


def _with_specs(outputs: Any, specs: Any) -> Any:
    pairs = zip(nest.flatten(outputs), nest.flatten(specs), strict=True)
    return nest.pack_like(
        specs,
        [y.cast("float32" if spec.dtype in HALVES else spec.dtype).replace(shape=spec.shape) for y, spec in pairs],
    )


def _passed_on(y: Any, source: Value, keeps_mask: bool) -> Any:
    if not isinstance(y, Value):
        return y
    y = y.replace(origin=y.origin or source.origin or (source if len(source.shape) > 1 else None))
    return y.replace(mask=source.mask, mask_kind=source.mask_kind) if keeps_mask and y.mask is None else y
