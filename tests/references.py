"""Convolution, pooling and their kin as plain loops, sharing no code with the package.

All is channels-last and float64. Each function returns its result, and a function from that result's gradient to the
gradients of its array arguments.
"""

import itertools
import math

import numpy as np


def _each(value, rank):
    return list(value) if isinstance(value, (list, tuple)) else [value] * rank


def _pair(size, span, stride, padding):
    if padding == "same":
        total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
        return total // 2, total - total // 2
    named = {"valid": 0, "full": span - 1, "half": span // 2, "causal": (span - 1, 0)}
    return _each(named[padding] if isinstance(padding, str) else padding, 2)


def taps(size, window, strides=1, padding="valid", dilation_rate=1):
    """The output's size, and `(output position, tap, input position)` for every tap that is not on padding."""
    rank = len(size)
    strides, dilation = _each(strides, rank), _each(dilation_rate, rank)
    output, starts = [], []
    for length, width, stride, gap, pad in zip(size, window, strides, dilation, _each(padding, rank), strict=True):
        span = (width - 1) * gap + 1
        before, after = _pair(length, span, stride, pad)
        output.append(len(range(-before, length + after - span + 1, stride)))
        starts.append(-before)
    return tuple(output), _walk(size, output, window, starts, strides, dilation)


def _walk(size, output, window, starts, strides, dilation):
    found = []
    for place, tap in itertools.product(np.ndindex(*output), np.ndindex(*window)):
        source = tuple(starts[a] + place[a] * strides[a] + tap[a] * dilation[a] for a in range(len(size)))
        if all(0 <= index < length for index, length in zip(source, size, strict=True)):
            found.append((place, tap, source))
    return found


def _flipped(tap, window, flip_kernel):
    return tuple(width - 1 - index for index, width in zip(tap, window, strict=True)) if flip_kernel else tap


def _bilinear(x, kernel, shape, formula, terms):
    """Adds up `einsum(formula, x[:, source], kernel[weights])` at `y[:, place]` for each term."""
    left, right, result = formula.replace("->", ",").split(",")
    x, kernel, y = np.asarray(x, float), np.asarray(kernel, float), np.zeros((len(x), *shape))
    for place, weights, source in terms:
        y[:, *place] += np.einsum(formula, x[:, *source], kernel[weights])

    def gradients(dy):
        dx, dkernel = np.zeros(x.shape), np.zeros(kernel.shape)
        for place, weights, source in terms:
            dx[:, *source] += np.einsum(f"{result},{right}->{left}", dy[:, *place], kernel[weights])
            dkernel[weights] += np.einsum(f"{left},{result}->{right}", x[:, *source], dy[:, *place])
        return dx, dkernel

    return y, gradients


def conv(x, kernel, strides=1, padding="valid", dilation_rate=1, flip_kernel=False):
    *window, reads, filters = kernel.shape
    groups = x.shape[-1] // reads
    output, found = taps(x.shape[1:-1], window, strides, padding, dilation_rate)
    terms = []
    for (place, tap, source), group in itertools.product(found, range(groups)):
        ins = slice(group * reads, (group + 1) * reads)
        outs = slice(group * filters // groups, (group + 1) * filters // groups)
        terms.append(((*place, outs), (*_flipped(tap, window, flip_kernel), slice(None), outs), (*source, ins)))
    return _bilinear(x, kernel, (*output, filters), "bi,io->bo", terms)


def depthwise_conv(x, kernel, strides=1, padding="valid", dilation_rate=1, flip_kernel=False):
    *window, channels, multiplier = kernel.shape
    output, found = taps(x.shape[1:-1], window, strides, padding, dilation_rate)
    terms = [
        ((*place, slice(m, None, multiplier)), (*_flipped(tap, window, flip_kernel), slice(None), m), source)
        for (place, tap, source), m in itertools.product(found, range(multiplier))
    ]
    return _bilinear(x, kernel, (*output, channels * multiplier), "bc,c->bc", terms)


def local_conv(x, kernel, strides=1, padding="valid", dilation_rate=1, flip_kernel=False):
    window = kernel.shape[x.ndim - 2 : -2]
    output, found = taps(x.shape[1:-1], window, strides, padding, dilation_rate)
    terms = [(place, (*place, *_flipped(tap, window, flip_kernel)), source) for place, tap, source in found]
    return _bilinear(x, kernel, (*output, kernel.shape[-1]), "bi,io->bo", terms)


def rowwise_conv(x, kernel, padding="full", flip_kernel=False):
    output, found = taps(x.shape[1:2], kernel.shape[:1], 1, padding)
    terms = [(place, _flipped(tap, kernel.shape[:1], flip_kernel), source) for place, tap, source in found]
    return _bilinear(x, kernel, (*output, *kernel.shape[2:]), "bid,iod->bod", terms)


def _transposed_axis(size, span, stride, padding, extra):
    """The output's length, and how much is cropped from its front. The two named cases are Keras's."""
    covered = (size - 1) * stride + span
    if padding == "valid":
        return covered + (max(stride - span, 0) if extra is None else extra), 0
    if padding == "same":
        length = size * stride if extra is None else covered - 2 * (span // 2) + extra
        return length, max(covered - length, 0) // 2
    before, after = _pair(size, span, 1, padding)
    return covered - before - after + (extra or 0), before


def transposed_size(size, window, strides, padding, output_padding, dilation_rate, **_):
    rank = len(size)
    spans = [(width - 1) * gap + 1 for width, gap in zip(window, _each(dilation_rate, rank), strict=True)]
    axes = map(_transposed_axis, size, spans, *(_each(value, rank) for value in (strides, padding, output_padding)))
    return tuple(zip(*axes, strict=True))


def conv_transpose(x, kernel, strides=1, padding="valid", output_padding=None, dilation_rate=1, flip_kernel=False):
    size, window, rank = x.shape[1:-1], kernel.shape[:-2], x.ndim - 2
    output, cropped = transposed_size(size, window, strides, padding, output_padding, dilation_rate)
    found = _walk(output, size, window, np.negative(cropped), _each(strides, rank), _each(dilation_rate, rank))
    terms = [(target, _flipped(tap, window, flip_kernel), source) for source, tap, target in found]
    return _bilinear(x, kernel, (*output, kernel.shape[-2]), "bi,oi->bo", terms)


def _linear(x, shape, terms):
    """Adds up `weight * x[source]` at `y[place]` for each term."""
    y = np.zeros(shape)
    for place, weight, source in terms:
        y[place] += weight * x[source].astype(float)

    def gradients(dy):
        dx = np.zeros(x.shape)
        for place, weight, source in terms:
            dx[source] += weight * dy[place]
        return (dx,)

    return y, gradients


def extract_patches(x, size, strides=None, dilation_rate=1, padding="valid"):
    window, channels = _each(size, 2), x.shape[-1]
    output, found = taps(x.shape[1:-1], window, strides or window, padding, dilation_rate)
    terms = []
    for place, tap, source in found:
        start = np.ravel_multi_index(tap, window) * channels
        terms.append(((slice(None), *place, slice(start, start + channels)), 1, (slice(None), *source)))
    return _linear(x, (len(x), *output, math.prod(window) * channels), terms)


def _partial_windows(size, width, stride):
    """Windows go on until one reaches the end, but none starts beyond it."""
    start = 0
    while start + width < size and start + stride < size:
        start += stride
    return 0, max(start + width - size, 0)


def _rank(value):
    """Sorts NaN above every number."""
    return (True, 0) if np.isnan(value) else (False, value)


def pool(kind, x, pool_size, strides=None, padding="valid", ignore_border=True, count_include_pad=False):
    """`kind` is "max", "average" or "sum"."""
    size, window = x.shape[1:-1], _each(pool_size, x.ndim - 2)
    strides = _each(strides or window, len(size))
    padding = padding if ignore_border else list(map(_partial_windows, size, window, strides))
    output, found = taps(size, window, strides, padding)
    terms = []
    for place, group in itertools.groupby(found, lambda term: term[0]):
        sources = [source for _, _, source in group]
        if kind == "max":
            for sample, channel in np.ndindex(len(x), x.shape[-1]):
                winner = max(((sample, *source, channel) for source in sources), key=lambda index: _rank(x[index]))
                terms.append(((sample, *place, channel), 1, winner))
        else:
            count = math.prod(window) if count_include_pad and ignore_border else len(sources)
            weight = 1 if kind == "sum" else 1 / count
            terms += [((slice(None), *place), weight, (slice(None), *source)) for source in sources]
    return _linear(x, (len(x), *output, x.shape[-1]), terms)


def k_max_pool(x, k, mask=None):
    """Along axis 1. `k` is an integer or one for each sample."""
    counts, terms = np.broadcast_to(k, len(x)), []
    for sample, *rest in np.ndindex(len(x), *x.shape[2:]):
        ranks = {
            step: _rank(x[sample, step, *rest]) for step in range(x.shape[1]) if mask is None or mask[sample][step]
        }
        chosen = sorted(sorted(ranks, key=ranks.get, reverse=True)[: counts[sample]])
        terms += [((sample, place, *rest), 1, (sample, step, *rest)) for place, step in enumerate(chosen)]
    return _linear(x, (len(x), np.max(k, initial=1), *x.shape[2:]), terms)


def batch_norm(x, gamma, beta, epsilon, relu=False):
    """With the batch's own statistics, one channel at a time, differentiated through its whole Jacobian."""
    columns = np.asarray(x, float).reshape(-1, x.shape[-1]).T
    deviations = [math.sqrt(column.var() + epsilon) for column in columns]
    normals = np.array([(column - column.mean()) / each for column, each in zip(columns, deviations, strict=True)])
    y = (normals.T * gamma + beta).reshape(x.shape)

    def gradients(dy):
        dy = (dy * (y > 0) if relu else dy).reshape(-1, x.shape[-1]).T
        dx, count = np.zeros(columns.shape), columns.shape[1]
        for channel, normal in enumerate(normals):
            jacobian = (np.eye(count) - 1 / count - np.outer(normal, normal) / count) / deviations[channel]
            dx[channel] = gamma[channel] * dy[channel] @ jacobian
        return dx.T.reshape(x.shape), (dy * normals).sum(1), dy.sum(1)

    return np.maximum(y, 0) if relu else y, gradients


def ctc_paths(logits, blank=0):
    """The probability of each label sequence for one sample `(steps, classes)`, by trying every alignment."""
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    totals = {}
    for alignment in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        labels = tuple(label for label, _ in itertools.groupby(alignment) if label != blank)
        totals[labels] = totals.get(labels, 0) + math.prod(probabilities[pair] for pair in enumerate(alignment))
    return totals
