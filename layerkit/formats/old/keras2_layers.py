"""What Keras 2 and tf.keras computed and nothing today does. These exist so that files which need them open."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from layerkit import layers, metrics, ops, random
from layerkit._common import checks, nest
from layerkit._common.config import register_built_in
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.formats.old import tensorflow_functions
from layerkit.layers.base.layer import Layer

MERGES = ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate")


@register_built_in
class AddLoss(Layer):
    """What `model.add_loss(tensor)` put in a graph."""

    _passes_types = True

    def __init__(self, unconditional: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.unconditional = unconditional

    def call(self, inputs: Tensor) -> Tensor:
        self.add_loss(inputs)
        return inputs


@register_built_in
class AddMetric(Layer):
    """What `model.add_metric(tensor)` put in a graph."""

    _passes_types = True

    def __init__(self, aggregation: str | None = None, metric_name: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.aggregation, self.metric_name, self.mean = aggregation, metric_name, metrics.Mean(metric_name)

    def call(self, inputs: Tensor) -> Tensor:
        self.mean.update_state(inputs)
        return inputs


@register_built_in
class TensorFlowCall(Layer):
    """A TensorFlow function that draws random numbers, or that needs sizes which only a real input has.

    The last of `steps` is that function, and those before it work out the sizes. Among their arguments,
    `{"input": i}` is one of the layer's inputs and `{"step": i, "output": j}` an earlier result.
    """

    _passes_types = True

    def __init__(self, steps: Sequence[dict[str, Any]], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.steps, self.seed_generator = steps, random.SeedGenerator()

    def call(self, inputs: Sequence[Tensor]) -> Any:
        results: list[Any] = []

        def fill(value: Any) -> Any:
            if isinstance(value, dict) and "input" in value:
                return inputs[value["input"]].with_mask(None)
            if isinstance(value, dict) and "output" in value:
                sizes = ops.convert_to_numpy(nest.flatten(results[value["step"]])[value["output"]])
                return sizes if sizes.ndim else sizes.item()
            if isinstance(value, dict):
                return {key: fill(each) for key, each in value.items()}
            return list(map(fill, value)) if isinstance(value, (list, tuple)) else value

        for step in self.steps:
            seed = {"seed": self.seed_generator} if step["function"].startswith("random.") else {}
            kwargs = {name: fill(each) for name, each in step["kwargs"].items()}
            results.append(tensorflow_functions.call(step["function"], fill(step["args"]), kwargs | seed))
        return nest.map_leaves(ops.convert_to_tensor, results[-1])


@register_built_in
class Keras2Merge(Layer):
    """Before Keras 3 a merge left values alone, and kept a step only if every mask that it was given did."""

    def __init__(self, mode: str, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode, self.axis = check_choice("mode", mode, MERGES), axis
        self.merge = getattr(layers, mode)(**{"axis": axis} if mode == "Concatenate" else {}, dtype=self.dtype)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.merge([x.with_mask(None) for x in inputs])

    def compute_mask(self, inputs: Sequence[Tensor], mask: Any = None) -> Any:
        if not (masks := [each for each in mask or () if each is not None]):
            return None
        if self.mode != "Concatenate":
            return functools.reduce(ops.logical_and, masks)
        masks = [
            ops.ones(x.shape[:-1], "bool") if each is None else ops.all(each, -1) if each.ndim == x.ndim else each
            for x, each in zip(inputs, mask, strict=True)
        ]
        axis = self.axis % inputs[0].ndim
        return functools.reduce(ops.logical_and, masks) if axis == masks[0].ndim else ops.concatenate(masks, axis)


@register_built_in
class ZerosBeforeStart(Layer):
    """Until a sequence's first real step, tf.keras's recurrent layers gave zeros and not their initial state.

    It takes such a layer's output, or a list of that and the layer's input.
    """

    def __init__(self, go_backwards: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.go_backwards = go_backwards

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        (y, *_), (own, *_), real = nest.flatten(inputs), nest.flatten(mask), nest.flatten(mask)[-1]
        if real is None:
            return y
        begun = ops.cumsum(ops.cast(ops.flip(real, 1) if self.go_backwards else real, "int32"), 1) > 0
        begun = begun[:, -1] if own is None else begun
        return ops.where(ops.reshape(begun, (*begun.shape, *[1] * (y.ndim - begun.ndim))), y.with_mask(None), 0)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return nest.flatten(mask)[0]


class _RandomSize(Layer):
    """In training, stretches a batch of images along one axis by a share that is drawn from `factor`."""

    _axis: ClassVar[int]
    _casts_integers = True

    def __init__(self, factor: Any, interpolation: str = "bilinear", seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._bounds = [
            checks.number("factor", each, -1)
            for each in (factor if isinstance(factor, (list, tuple)) else (-factor, factor))
        ]
        self.factor, self.interpolation = factor, interpolation
        self.seed, self.seed_generator = seed, random.SeedGenerator(seed)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        size = list(inputs.shape[-3:-1])
        share = 1 + float(random.uniform((), self._bounds[0], self._bounds[1], seed=self.seed_generator))
        size[self._axis + 3] = max(int(share * inputs.shape[self._axis]), 1)
        return ops.image.resize(inputs, size, self.interpolation, data_format="channels_last")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[: self._axis], None, *input_shape[self._axis + 1 :])


@register_built_in
class RandomHeight(_RandomSize):
    _axis = -3


@register_built_in
class RandomWidth(_RandomSize):
    _axis = -2
