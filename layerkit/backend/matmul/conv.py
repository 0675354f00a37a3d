"""Convolution as im2col and GEMM."""

import math
from collections.abc import Iterator

from layerkit.backend.devices import Array, is_on_gpu, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import ConvSpec, RowwiseSpec
from layerkit.backend.matmul.windows import interior, pad, padded_buffer, taps, windows

MAX_COLUMN_BYTES = 32 << 20
_BUSY_SUMS, _LEAST_TERMS = 1 << 16, 128


def _slices(spec: ConvSpec, like: Array) -> Iterator[tuple[slice, ...]]:
    """Cuts `(batch, *output_size)` into boxes whose im2col matrices stay under the cap."""
    window_bytes = math.prod(spec.window) * spec.in_channels * like.itemsize

    def cut(sizes: tuple[int, ...], room: int) -> Iterator[tuple[slice, ...]]:
        inner = math.prod(sizes[1:])
        step = max(room // inner, 1)
        for start in range(0, sizes[0], step):
            for rest in [()] if inner <= room else cut(sizes[1:], room):
                yield (slice(start, start + step), *rest)

    return cut((len(like), *spec.output_size), max(MAX_COLUMN_BYTES // max(window_bytes, 1), 1))


def _columns(spec: ConvSpec, box: Array) -> Array:
    """The im2col matrices of some windows: `(groups, windows, taps * channels of a group)`."""
    xp, tap_count = namespace(box), math.prod(spec.window)
    grouped = box.reshape(*box.shape[:-1], spec.groups, spec.in_channels // spec.groups)
    return xp.moveaxis(grouped, -2, 0).reshape(spec.groups, -1, tap_count * grouped.shape[-1])


def _by_group(spec: ConvSpec, array: Array) -> Array:
    """A kernel or an output as `(groups, rows, filters of a group)`."""
    return array.reshape(-1, spec.groups, spec.out_channels // spec.groups).swapaxes(0, 1)


def _is_depthwise(spec: ConvSpec) -> bool:
    """Such a convolution has no matrix product worth the name, and goes faster one tap at a time."""
    return 1 < spec.groups == spec.in_channels == spec.out_channels


@register_kernel("conv", "matmul")
def conv(spec: ConvSpec, x: Array, kernel: Array) -> Array:
    if not spec.axes:
        return x @ kernel
    source = windows(spec, pad(spec, x))
    y = namespace(x).zeros((len(x), *spec.output_shape), x.dtype)
    if _is_depthwise(spec):
        for tap in taps(spec):
            y += source[tap] * kernel[..., 0, :][tap]
        return y
    matrices = _by_group(spec, kernel)
    for box in _slices(spec, x):
        y[box] = (_columns(spec, source[box]) @ matrices).swapaxes(0, 1).reshape(y[box].shape)
    return y


@register_kernel("conv_input_gradient", "matmul")
def conv_input_gradient(spec: ConvSpec, dy: Array, kernel: Array) -> Array:
    if not spec.axes:
        return dy @ kernel.T
    xp, padded = namespace(dy), padded_buffer(spec, dy)
    targets = windows(spec, padded)
    if _is_depthwise(spec):
        for tap in taps(spec):
            target = targets[tap]
            target += dy * kernel[..., 0, :][tap]
        return interior(spec, padded)
    matrices = _by_group(spec, kernel).swapaxes(1, 2)
    for box in _slices(spec, dy):
        shape = targets[box].shape
        columns = (_by_group(spec, dy[box]) @ matrices).reshape(spec.groups, *shape[:-1], -1)
        columns = xp.moveaxis(columns, 0, -2).reshape(shape)
        for tap in taps(spec):
            target = targets[box][tap]
            target += columns[tap]
    return interior(spec, padded)


@register_kernel("conv_kernel_gradient", "matmul")
def conv_kernel_gradient(spec: ConvSpec, x: Array, dy: Array) -> Array:
    if not spec.axes:
        return x.T @ dy
    source = windows(spec, pad(spec, x))
    gradient = namespace(x).zeros(spec.kernel_shape, x.dtype)
    if _is_depthwise(spec):
        for tap in taps(spec):
            gradient[..., 0, :][tap] = sum_rows(source[tap] * dy)
        return gradient
    for box in _slices(spec, x):
        product = _columns(spec, source[box]).swapaxes(1, 2) @ _by_group(spec, dy[box])
        gradient += product.swapaxes(0, 1).reshape(spec.kernel_shape)
    return gradient


def sum_rows(x: Array) -> Array:
    """The sum over all axes but the last. NumPy adds rows one after another, which float32 cannot afford."""
    if is_on_gpu(x) and x.size:
        return wide_sums(x.reshape(1, -1, x.shape[-1]))[0].astype(x.dtype, copy=False)
    return x.sum(axis=tuple(range(x.ndim - 1)), dtype="float64").astype(x.dtype)


def wide_sums(x: Array) -> Array:
    """The float64 sums along axis 1 of `(batch, steps, channels)`.

    CuPy gives each 32 results to one block, so on a GPU a first stage makes enough partial sums to keep it busy.
    """
    batch, steps, channels = x.shape
    if not is_on_gpu(x) or (parts := min(steps // _LEAST_TERMS, _BUSY_SUMS // max(batch * channels, 1))) < 2:
        return x.sum(1, dtype="float64")
    whole = steps // parts * parts
    partial = x[:, :whole].reshape(batch, whole // parts, parts, channels).sum(1, dtype="float64")
    partial[:, : steps - whole] += x[:, whole:]
    return partial.sum(1)


# A row-wise convolution is a grouped one, with a group for each row.


def _grouped(spec: RowwiseSpec) -> ConvSpec:
    return ConvSpec(spec.axes, spec.in_channels * spec.rows, spec.out_channels * spec.rows, spec.rows)


def _to_channels(x: Array) -> Array:
    return x.swapaxes(-1, -2).reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])


def _to_rows(spec: RowwiseSpec, x: Array) -> Array:
    return x.reshape(*x.shape[:-1], spec.rows, x.shape[-1] // spec.rows).swapaxes(-1, -2)


@register_kernel("rowwise_conv", "matmul")
def rowwise_conv(spec: RowwiseSpec, x: Array, kernel: Array) -> Array:
    return _to_rows(spec, conv(_grouped(spec), _to_channels(x), _to_channels(kernel)))


@register_kernel("rowwise_conv_input_gradient", "matmul")
def rowwise_conv_input_gradient(spec: RowwiseSpec, dy: Array, kernel: Array) -> Array:
    return _to_rows(spec, conv_input_gradient(_grouped(spec), _to_channels(dy), _to_channels(kernel)))


@register_kernel("rowwise_conv_kernel_gradient", "matmul")
def rowwise_conv_kernel_gradient(spec: RowwiseSpec, x: Array, dy: Array) -> Array:
    return _to_rows(spec, conv_kernel_gradient(_grouped(spec), _to_channels(x), _to_channels(dy)))


@register_kernel("batched_product", "matmul")
def batched_product(half: str | None, a: Array, b: Array) -> Array:
    """`(..., n, k)` times `(..., k, m)`. The leading axes broadcast. An engine may round both to the type `half`."""
    return a @ b
