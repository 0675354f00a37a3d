"""The parts of the dynamic convolutional network of Kalchbrenner, Grefenstette and Blunsom (2014)."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import KerasTensor, Shape
from layerkit.autodiff.tensor import Origin, Tensor, WindowMask
from layerkit.backend.devices import to_device
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.masks import bare
from layerkit.layers.base.spans import Spans, leading
from layerkit.layers.base.spatial import Spatial
from layerkit.layers.base.weighted import add_described_weight, describe_weight, for_separate_kernels, known_size
from layerkit.layers.convolutional.convolution import Convolving
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.nn.convolution import slide_rowwise
from layerkit.ops.nn.pooling import k_max_along

__all__ = ["RowwiseConv1D", "Folding", "KMaxPooling1D", "DynamicKMaxPooling1D"]


class RowwiseConv1D(Convolving):
    """One convolution along the steps for each row of the embedding, summed over the input's feature maps.

    The kernel is `(kernel_size, maps, filters, dim)` and the bias `(filters, dim)`.

    Args:
        filters: The number of output maps.
        kernel_size: The window, in steps.
        data_format: Only "channels_last".

    Shapes:
        `(batch, steps, maps, dim)`, or `(batch, steps, dim)` for one map, to `(batch, new_steps, filters, dim)`.

    Examples:
        >>> x = np.array([[[1.0, 10.0], [2.0, 20.0]]])
        >>> layers.RowwiseConv1D(1, 2, kernel_initializer="ones")(x)[0, :, 0].tolist()
        [[1.0, 10.0], [3.0, 30.0], [2.0, 20.0]]
    """

    rank = 1
    kernel_initializer: Any

    def __init__(
        self,
        filters: int,
        kernel_size: int,
        padding: Any = "full",
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        *,
        flip_kernel: bool = False,
        untie_biases: bool = False,
        data_format: str = "channels_last",
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, activity_regularizer=activity_regularizer, **kwargs)
        if self.data_format != "channels_last":
            raise ValueError(f"the steps are axis 1, so data_format must be 'channels_last', got {data_format!r}")
        self.filters, self.untie_biases = checks.integer("filters", filters), untie_biases
        self._describe_window(kernel_size, 1, padding, 1, flip_kernel)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.input_spec = InputSpec(min_ndim=3, max_ndim=4)

    def _sizes(self, shape: Shape) -> Shape:
        return (shape[1],)

    def build(self, input_shape: Shape) -> None:
        dim = known_size(input_shape, -1, "rows along the last axis")
        maps = known_size(input_shape, 2, "feature maps") if len(input_shape) == 4 else 1
        draw: Any = for_separate_kernels(self.kernel_initializer, dim)

        def initializer(shape: Shape, dtype: Any) -> Tensor:
            if draw is self.kernel_initializer:
                return draw(shape, dtype=dtype)
            return ops.moveaxis(draw((dim, *shape[:-1]), dtype=dtype), 0, -1)

        shape = (*self.kernel_size, maps, self.filters, dim)
        self.kernel = add_described_weight(self, "kernel", shape, initializer=initializer)
        self.input_spec = InputSpec(shape=(None, None, *input_shape[2:]))
        self._add_bias((*(self._fix_sizes(input_shape) if self.untie_biases else ()), self.filters, dim))

    def _convolve(self, x: Tensor, slide: Sliding, bias: Tensor | None, relu: bool) -> Tensor:
        kernel = ops.flip(self.kernel, 0) if self.flip_kernel else as_tensor(self.kernel)
        y = slide_rowwise(slide, x if x.ndim == 4 else ops.expand_dims(x, 2), kernel)
        return ops.relu(y) if relu else y

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], *self._slide.output_size(input_shape[1:2]), self.filters, input_shape[-1])


class Folding(Layer):
    """Adds neighbouring pairs along the last axis, which halves it.

    Shapes:
        `(batch, ..., dim)` to `(batch, ..., dim / 2)`.

    Examples:
        >>> layers.Folding()(np.array([[1.0, 2.0, 10.0, 20.0]])).tolist()
        [[3.0, 30.0]]
    """

    supports_masking = True
    _casts_integers = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_spec = InputSpec(min_ndim=2)

    def call(self, inputs: Tensor) -> Tensor:
        self.compute_output_shape(inputs.shape)
        return inputs[..., ::2] + inputs[..., 1::2]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if (width := input_shape[-1]) is not None and width % 2:
            raise ValueError(f"expected an even size along the last axis, got {width} in shape {input_shape}")
        return (*input_shape[:-1], width and width // 2)


class _KMax(Spatial):
    rank = 1

    def __init__(self, data_format: str | None = "channels_last", **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.input_spec = InputSpec(min_ndim=3)

    def _sizes(self, shape: Shape) -> Shape:
        return (shape[self._step_axis],)

    @property
    def _step_axis(self) -> int:
        return -1 if self.data_format == "channels_first" else 1

    def _select(self, x: Tensor, width: int, counts: np.ndarray | None, mask: Any) -> Tensor:
        real = self._spans(mask, x.shape).real if self._follows(mask) else None
        on_device = None if counts is None else to_device(counts.astype("int32"))
        return k_max_along(bare(x), self._step_axis % x.ndim, width, on_device, real)

    def _with_width(self, shape: Shape, width: int | None) -> Shape:
        return (*shape[:-1], width) if self.data_format == "channels_first" else (shape[0], width, *shape[2:])


class KMaxPooling1D(_KMax):
    """The `k` largest values along the steps, in their original order, for each channel on its own.

    Masked steps are never chosen. A sample with fewer than `k` steps gives its values and then zeros.

    Args:
        k: How many values to keep, 1 or more.

    Shapes:
        `(batch, steps, ...)` to `(batch, k, ...)`.

    Examples:
        >>> x = np.array([7.0, 1.0, 9.0, 3.0, 8.0]).reshape(1, 5, 1)
        >>> layers.KMaxPooling1D(3)(x)[0, :, 0].tolist()
        [7.0, 9.0, 8.0]
    """

    def __init__(self, k: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = checks.integer("k", k)

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        return self._select(inputs, self.k, None, mask)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self._with_width(input_shape, self.k)


class DynamicKMaxPooling1D(_KMax):
    """`KMaxPooling1D` with a k for each sample: `max(k_min, ceil(factor * length))`.

    Args:
        factor: The share of a sample's length to keep, from 0 to 1.
        k_min: The fewest values to keep.

    Call arguments:
        lengths: Each sample's length, in place of its length at the model's input.

    Shapes:
        `(batch, steps, ...)` to `(batch, the k of a sample of full length, ...)`, masked beyond each sample's k.

    Examples:
        >>> x = np.array([7.0, 1.0, 9.0, 3.0]).reshape(1, 4, 1)
        >>> layers.DynamicKMaxPooling1D(0.5)(x)[0, :, 0].tolist()
        [7.0, 9.0]
    """

    def __init__(self, factor: float, k_min: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor, self.k_min = checks.number("factor", factor, 0, 1), checks.integer("k_min", k_min)

    def _k(self, lengths: Any) -> np.ndarray:
        # 0.28 * 25 is 7.000000000000001. The margin covers a factor that has been through float32, too.
        return np.maximum(np.ceil(np.multiply(lengths, self.factor) * (1 - 2e-7)).astype(int), self.k_min)

    def _origin(self, x: Any) -> Origin:
        if self.data_format == "channels_first":
            return Origin(x.shape[-1])  # an origin counts along axis 1
        return x.origin or Origin(x.shape[1])

    def _counts(self, x: Tensor, lengths: Any) -> tuple[np.ndarray | None, int]:
        """Each sample's k, or None if all have the width of the output, and that width."""
        origin = self._origin(x)
        if lengths is not None:
            given = as_tensor(lengths).on_host()
            if given.size != len(x) or given.dtype.kind not in "iuf" or not ((given >= 0) & (given % 1 == 0)).all():
                raise ValueError(f"lengths must be one whole number for each of {len(x)} samples, got {given!r:.100}")
            counts = self._k(given.reshape(-1))
        elif self.respect_mask and origin.mask is not None and len(origin.mask) == len(x):
            counts = self._k(Spans.of(origin.mask).lengths)
        else:
            return None, int(self._k(origin.width))
        return counts, int(counts.max(initial=int(self._k(origin.width))))

    def call(self, inputs: Tensor, lengths: Any = None, mask: Any = None) -> Tensor:
        counts, width = self._counts(inputs, lengths)
        return self._select(inputs, width, counts, mask).with_mask(self._mask(counts, width, mask))

    def _mask(self, counts: np.ndarray | None, width: int, mask: Any) -> WindowMask | None:
        if counts is None or not self.respect_mask or self.data_format == "channels_first":
            return None
        return WindowMask(leading(counts, width), mask is not None and Spans.of(mask).moves_when_aligned)

    def compute_output_spec(self, inputs: KerasTensor, lengths: Any = None, mask: Any = None) -> KerasTensor:
        full = self._origin(inputs).width
        output = KerasTensor(self._with_width(inputs.shape, None if full is None else int(self._k(full))), self.dtype)
        is_uneven = lengths is not None or mask is not None or inputs.mask is not None
        if is_uneven and self.respect_mask and self.data_format == "channels_last":
            output.mask = KerasTensor(output.shape[:2], "bool")
            output.mask.is_window_mask = True
        return output

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self.compute_output_spec(KerasTensor(input_shape)).shape
