"""What the table cannot show: types, gradients at corners, extreme values and bad input."""

import math
import tracemalloc

import numpy as np
import pytest

from layerkit import GradientTape, ops
from tests import references
from tests.ops.engines import normal

M, V = np.ones((2, 3)), np.ones(3)


def tensor(dtype):
    return ops.ones(2, dtype)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (tensor("float32"), np.ones(2), "float32"),
        (tensor("float32"), np.float64(2), "float32"),
        (tensor("float32"), tensor("float64"), "float64"),
        (tensor("float32"), tensor("int64"), "float32"),
        (tensor("float64"), [0.5, 1], "float64"),
        (tensor("uint8"), 2, "uint8"),
        (tensor("uint8"), 0.5, "float32"),
        (tensor("int32"), tensor("int64"), "int64"),
        (tensor("bool"), 2, "int32"),
        (1, 2, "int32"),
    ],
)
def test_result_type(a, b, expected):
    assert ops.multiply(a, b).dtype == ops.multiply(b, a).dtype == expected


def test_a_list_loses_no_digits_beside_a_float64_tensor():
    assert (tensor("float64") * [0.1, 1e-60]).tolist() == [0.1, 1e-60]


def test_made_tensors_have_keras_default_types():
    made = [ops.arange(3), ops.arange(3.0), ops.linspace(0, 1), ops.full(2, 7), ops.eye(2), ops.argsort(V)]
    assert [each.dtype for each in made] == ["int32", "float32", "float32", "float32", "float32", "int32"]


def test_narrow_integers_do_not_overflow_in_totals():
    x = np.full(2, 200, "uint8")
    assert [int(op(x)) for op in (ops.sum, ops.prod, ops.mean)] == [400, 40000, 200]
    assert ops.cumsum(x).tolist() == [200, 400]


BIG, BYTES = np.full(2, 2**30, "int32"), np.full(2, 200, "uint8")


@pytest.mark.parametrize(
    "call",
    [
        *(lambda op=op: op(BIG) for op in (ops.sum, ops.cumsum, ops.prod, ops.cumprod, ops.nansum)),
        lambda: ops.prod(np.arange(1, 22, dtype="int64")),
        lambda: ops.trace(np.diag(BIG)),
        lambda: ops.vander(BIG, 3),
        lambda: ops.dot(BIG, BIG),
        lambda: ops.einsum("i,i", BIG, BIG),
        lambda: ops.lcm(BIG, 3),
        lambda: ops.scatter([[0], [0]], BYTES, (1,)),
        lambda: ops.segment_sum(BYTES, [0, 0]),
        lambda: ops.segment_prod(BYTES, [0, 0]),
        lambda: ops.bincount([0, 0], BYTES),
        lambda: ops.fold(np.full((1, 2, 2), 200, "uint8"), (1, 3), (1, 2)),
    ],
)
def test_a_total_of_integers_never_wraps_round(call):
    with pytest.raises(ValueError, match="cannot hold"):
        call()


@pytest.mark.parametrize("op", [ops.matmul, ops.dot, ops.inner, ops.vdot, lambda a, b: ops.einsum("i,i", a, b)])
def test_bytes_are_multiplied_as_int32(op):
    assert op(BYTES, BYTES).item() == 80_000


@pytest.mark.parametrize(
    "call",
    [
        lambda value: ops.take(np.arange(3), [value]),
        lambda value: ops.take_along_axis(np.arange(3), [value], 0),
        lambda value: ops.pad(BYTES, 1, constant_values=value)[:1],
        lambda value: ops.full_like(BYTES[:1], value),
        lambda value: ops.slice_update(BYTES[:1], [0], [value]),
        lambda value: ops.scatter_update(BYTES[:1], [[0]], [value]),
        lambda value: ops.unravel_index([value], (3,))[0],
        lambda value: ops.bitwise_or([value], 0),
    ],
)
def test_a_fraction_is_never_cut_to_an_integer(call):
    assert call(2.0).tolist() == [2]
    for value in (1.5, math.nan, 1e10):
        with pytest.raises(ValueError, match="must be integers"):
            call(value)


def test_large_integers_are_compared_exactly_with_floats():
    seconds = ops.convert_to_tensor([1_700_000_001, 1_699_999_999])
    assert (seconds > 1.7e9).tolist() == [True, False]
    assert ops.digitize(seconds, [1.7e9]).tolist() == ops.searchsorted([1.7e9], seconds).tolist() == [1, 0]
    assert ops.histogram(seconds, [0, 1.7e9, 2e9])[0].tolist() == [1, 1]
    assert not ops.any(ops.isin(seconds, [1.7e9]))


def test_interpolation_keeps_every_digit_of_deep_pixels():
    image, same = np.full((4, 4, 1), 2**24 + 1, "int32"), [1, 0, 0, 0, 1, 0, 0, 0]
    results = (
        ops.image.resize(image, (3, 3)),
        ops.image.affine_transform(image, same),
        ops.image.gaussian_blur(image, 3, 0),
    )
    assert [each[1, 1, 0].item() for each in results] == [2**24 + 1] * 3


@pytest.mark.parametrize("fill", [np.nan, -np.inf])
def test_a_fill_that_is_not_finite_stays_outside_the_image(fill):
    moved = ops.image.affine_transform(np.ones((1, 3, 1)), [1, 0, 1, 0, 1, 0, 0, 0], fill_value=fill)
    np.testing.assert_array_equal(moved[0, :, 0], [1, 1, fill])


def test_white_stays_white_in_gray():
    assert ops.image.rgb_to_grayscale(np.full((1, 1, 3), 255, "uint8")).item() == 255


def test_attention_to_nothing_gives_zeros():
    query, key, value = normal(0, (1, 2, 1, 3), (1, 2, 1, 3), (1, 2, 1, 3))
    y = ops.dot_product_attention(query, key, value, mask=[[False, True]], is_causal=True)
    np.testing.assert_allclose(y[0, :, 0], [np.zeros(3), value[0, 1, 0]])


def test_labels_that_cannot_fit_have_an_infinite_loss_and_no_gradient():
    (logits,) = normal(0, (2, 2, 3))

    def loss(logits):
        return ops.ctc_loss([[1, 1], [1, 2]], logits, [2, 2], [2, 2])

    assert np.isinf(loss(logits)).tolist() == [True, False]
    assert (ops.norm(ops.grad(loss)(logits), axis=(1, 2)) == 0).tolist() == [True, False]


def test_a_negative_determinant_has_no_logarithm():
    assert math.isnan(ops.logdet(np.diag([-1.0, 2])))


def test_gamma_and_bessel_functions_at_their_ends():
    x = [1e-300, 1e-8, 171.5, 1e15, -1e-8, -100.5]
    np.testing.assert_allclose(ops.lgamma(np.array(x)), [math.lgamma(each) for each in x], rtol=1e-13)
    np.testing.assert_array_equal(ops.lgamma([0, -3, np.inf, np.nan]), [np.inf, np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(ops.gammainc([1, 1, -1, 1], [0, np.inf, 1, -1]), [0, 1, np.nan, np.nan])
    for count in (1980, 2020):  # for a whole shape it is the tail of a Poisson distribution
        below = math.fsum(math.exp(k * math.log(count) - count - math.lgamma(k + 1)) for k in range(2000))
        assert ops.gammainc(np.float64(2000), count).item() == pytest.approx(1 - below, rel=1e-9)
    for each in (0, 0.5, 9, 60, 700):
        np.testing.assert_allclose(ops.i0(np.float64(each)), np.i0(each), rtol=1e-12)


def test_eigenvectors_of_a_rotation_are_complex():
    turn = np.array([[0.0, -1], [1, 0]])
    values, vectors = map(np.asarray, ops.eig(turn))
    np.testing.assert_allclose(turn @ vectors, vectors * values, atol=1e-15)
    assert sorted(values.imag) == [-1, 1]


def test_long_float32_sums_keep_their_digits():
    np.testing.assert_allclose(ops.mean(np.full((500_000, 2), 0.1, "float32"), 0), 0.1, rtol=1e-6)
    np.testing.assert_allclose(ops.cumsum(np.full(500_000, 0.1, "float32"))[-1], 50_000, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (ops.max, [1, 3, 3], [0, 1, 0]),
        (ops.min, [[2, 1], [1, 1]], [[0, 1], [0, 0]]),
        (ops.max, [1, np.nan, 3], [0, 1, 0]),
        (lambda x: ops.top_k(x, 2).values, [3, 3, 3], [1, 1, 0]),
        (lambda x: ops.segment_max(x, [0, 0, 0]), [1, 3, 3], [0, 1, 0]),
        (lambda x: ops.adaptive_max_pool(x[None, ..., None], 1), [[0, 1], [1, 1]], [[0, 1], [0, 0]]),
        (lambda x: ops.maximum(x[0], x[1]), [2, 2], [1, 0]),
        (ops.relu, [-1, 0, 1], [0, 0, 1]),
        (ops.abs, [0], [0]),
        (ops.norm, [0, 0], [0, 0]),
        (ops.std, [2, 2], [0, 0]),
        (lambda x: ops.cdist(x, x), [[0, 0], [3, 4]], [[-1.2, -1.6], [1.2, 1.6]]),
        (lambda x: x**0 + x**2, [0], [0]),
        (lambda x: ops.divide_no_nan(1, x), [0, 2], [0, -0.25]),
        (ops.logsumexp, [-np.inf, 5], [0, 1]),
        (ops.logsumexp, [-np.inf, -np.inf], [0, 0]),
        (lambda x: ops.logaddexp(x[0], x[1]), [-np.inf, 5], [0, 1]),
        (ops.softplus, [-1000, 1000], [0, 1]),
        (ops.elu, [1000], [1]),
        (lambda x: x * ops.stop_gradient(x), [3], [3]),
        (lambda x: ops.cast(x, "float32") + ops.cast(x, "int32"), [3], [1]),
        (lambda x: ops.eigh(x)[0], np.eye(2), np.eye(2)),
    ],
)
def test_gradient_at_a_corner(function, x, expected):
    np.testing.assert_allclose(ops.grad(function)(np.array(x, float)), expected)


@pytest.mark.parametrize("op", [ops.gelu, lambda x: ops.gelu(x, False), ops.silu, ops.hard_silu])
def test_a_tape_keeps_only_the_input_of_a_gated_activation(op):
    x = ops.ones(50_000)
    op(x)  # so that tables are made beforehand
    with GradientTape() as tape:
        tape.watch(x)
        tracemalloc.start()
        y = op(x)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert kept < 1.2 * y.data.nbytes


def test_error_functions_in_their_tails():
    x = np.array([1.9, 2.1, 5, 12, 26])
    np.testing.assert_allclose(ops.erfc(x), [math.erfc(each) for each in x], rtol=1e-12)
    for y in (1e-300, 1e-12, 1e-5, 0.5):
        assert math.erf(ops.erfinv(np.float64(y))) == pytest.approx(y, rel=1e-14, abs=0)
    for y in (np.float64(1 - 1e-10), np.float32(1 - 1e-7)):
        assert math.erfc(ops.erfinv(y)) == pytest.approx(1 - y, rel=1e-5, abs=0)
    np.testing.assert_array_equal(ops.erfinv([-1, 1, 2, np.nan]), [-np.inf, np.inf, np.nan, np.nan])
    np.testing.assert_array_equal(ops.erf([-np.inf, np.nan]), [-1, np.nan])
    np.testing.assert_array_equal(ops.erfc([-np.inf, np.inf, np.nan]), [2, 0, np.nan])


def test_nan_is_never_in_the_top_k():
    assert ops.in_top_k([0, 1], [[np.nan, 0], [np.nan, 0]], 2).tolist() == [False, True]


def test_projective_transform():
    ramp = np.arange(4.0).reshape(1, 4, 1)  # each pixel holds its own x
    warped = ops.image.affine_transform(ramp, [1, 0, 0, 0, 1, 0, 0.5, 0])
    np.testing.assert_allclose(warped[0, :, 0], [x / (0.5 * x + 1) for x in range(4)], rtol=1e-6)


def test_a_wide_beam_finds_the_likeliest_labels():
    (logits,) = normal(0, (5, 3))
    expected = sorted(references.ctc_paths(logits).items(), key=lambda item: -item[1])[:6]
    labels, scores = ops.ctc_decode(logits[None], [5], "beam_search", top_paths=6)
    assert [tuple(label for label in path if label >= 0) for path in labels[:, 0].tolist()] == list(dict(expected))
    np.testing.assert_allclose(np.exp(scores[0]), [probability for _, probability in expected])


def test_ctc_loss_ignores_what_lies_beyond_the_lengths():
    (logits,) = normal(0, (1, 3, 4))
    padded = np.concatenate([logits, np.full((1, 2, 4), np.nan)], 1)
    assert ops.ctc_loss([[1, 2, -1]], padded, [2], [3]).item() == ops.ctc_loss([[1, 2]], logits, [2], [3]).item()


def test_completed_bases_refuse_only_the_gradient_that_does_not_exist():
    (x,) = normal(0, (4, 2))
    np.testing.assert_allclose(
        ops.grad(lambda x: ops.svd(x)[0][:, :2] ** 4)(x), ops.grad(lambda x: ops.svd(x, False)[0] ** 4)(x)
    )
    with pytest.raises(ValueError, match="full_matrices=False"):
        ops.grad(lambda x: ops.svd(x)[0])(x)
    tangent = ops.jvp(lambda x: ops.svd(x)[0], [x], [x])[1]
    assert np.isnan(tangent).all(0).tolist() == [False, False, True, True]


BAD_CALLS = {
    "rows of one length": lambda: ops.convert_to_tensor([[1], [1, 2]]),
    "real numbers.*NoneType": lambda: ops.add(V, None),
    "real numbers.*complex": lambda: ops.convert_to_tensor([1j]),
    "got strings such as": lambda: ops.convert_to_tensor(["a"], "float32"),
    "dtype must name.*'real'": lambda: ops.cast(V, "real"),
    "Use -1": lambda: ops.reshape(M, (None, 2)),
    "axis must be.*got 2": lambda: ops.sum(M, 2),
    "both x1 and x2": lambda: ops.where(V, V),
    "pad_width": lambda: ops.pad(M, [(1, -1), (0, 0)]),
    "constant_values must be a single": lambda: ops.pad(V, 1, constant_values=(1, 2)),
    "step that is not 0": lambda: ops.arange(0, 3, 0),
    r"axis 1 of shape \(2, 3\) into 2 equal": lambda: ops.split(M, 2, 1),
    "num=3": lambda: ops.unstack(M, 3),
    "each name once": lambda: ops.rearrange(M, "a b -> a"),
    "cannot split an axis of size 3": lambda: ops.rearrange(M, "a (b c) -> a b c", c=2),
    "bitwise_and must be integers.*got 0.5": lambda: ops.bitwise_and(V / 2, V),
    r"newshape=\(-2, 3\)": lambda: ops.reshape(M, (-2, 3)),
    "axis must be.*got None": lambda: ops.concatenate([M, M], None),
    r"indices of shape \(2, 3\)": lambda: ops.take_along_axis(M, [[0, 0]], 0),
    r"lengths for \['d'\]": lambda: ops.rearrange(M, "a b -> b a", d=2),
    "of one sign": lambda: ops.geomspace(-1, 1),
    "x1 of at most": lambda: ops.gammainc(1e9, 1),
    "last axis of size 2": lambda: ops.view_as_complex(M),
    "real numbers.*complex128": lambda: ops.polar(V, V) * 2,
    "only the first derivative": lambda: ops.grad(lambda x: ops.real(ops.eig(x)[1]))(np.diag([1.0, 2])),
    "eig has only": lambda: ops.grad(ops.grad(lambda x: ops.real(ops.eig(x)[0]) ** 2))(np.diag([1.0, 2])),
    r"fold expects shape \(batch, channels \* 4, 9\)": lambda: ops.fold(M[None], 4, 2),
    "fit '.*got shapes": lambda: ops.vectorize(ops.trace, signature="(d,d)->()")(V),
    "merge_repeated=False": lambda: ops.ctc_decode(M[None], [2], "beam_search", merge_repeated=False),
    "beta=None": lambda: ops.layer_normalization(M, V, V, rms_scaling=True),
    "scale must lie along": lambda: ops.rms_normalization(V, M),
    r"k=4.*\(2, 3\)": lambda: ops.top_k(M, 4),
    "target.*got 3": lambda: ops.in_top_k([0, 3], M, 1),
    "q from 0 to 1": lambda: ops.quantile(M, 50),
    r"weights of shape \(2, 3\)": lambda: ops.average(M, weights=V),
    r"one size for each label.*\(2, 3\), \(2, 3\)": lambda: ops.einsum("ij,jk", M, M),
    "2 operands": lambda: ops.einsum("ij,jk", M),
    "a letter for each of 2 axes": lambda: ops.einsum("ijk", M),
    "each letter of the output": lambda: ops.einsum("ij->k", M),
    "no argument 'out'": lambda: ops.einsum("ij", M, out=M),
    "equal sizes along": lambda: ops.tensordot(M, M, 1),
    "input_blocks.*got 2": lambda: ops.block_sparse_dot(np.ones((2, 2, 3, 1)), M[None], [[0, 2]], None, [[0]]),
    "block_sparse_dot expects shapes": lambda: ops.block_sparse_dot(np.ones((2, 2, 3, 1)), M, [[0]], None, [[0]]),
    r"within the shape \(3,\), got \[3\]": lambda: ops.scatter([[3]], [1], (3,)),
    "indices must be integers.*got 0.5": lambda: ops.scatter([[0.5]], [1], (3,)),
    "does not fit": lambda: ops.slice(M, (1, 1), (2, 2)),
    "one id for each row": lambda: ops.segment_sum(M, [0, 1, 1]),
    "no negative values, got -1": lambda: ops.bincount([-1]),
    r"square matrices.*\(2, 3\)": lambda: ops.inv(M),
    "invertible": lambda: ops.solve(np.ones((3, 3)), V),
    "b with 2 rows": lambda: ops.solve(np.eye(2), V),
    "positive definite": lambda: ops.cholesky(-np.eye(2)),
    "ord must be a number": lambda: ops.norm(V, "fro"),
    "output_length.*got 3": lambda: ops.ctc_loss([[1]], M[None], [1], [3]),
    "label for an output of 3 classes.*got 3": lambda: ops.ctc_loss([[3]], M[None], [1], [2]),
    "mask_index": lambda: ops.ctc_decode(M[None], [2], mask_index=3),
    r"pair \(real, imaginary\)": lambda: ops.fft(M),
    "multiples of": lambda: ops.depth_to_space(np.ones((1, 2, 2, 3)), 2),
    r"resize expects an image.*\(2, 3\)": lambda: ops.image.resize(M, (2, 2)),
    "size must be": lambda: ops.image.resize(M[None], (2, 0)),
    "bilinear": lambda: ops.image.resize(M[None], (2, 2), "bilinaer"),
    r"transform must have shape \(8,\)": lambda: ops.image.affine_transform(M[None], np.ones(6)),
    "order must be 0 or 1": lambda: ops.image.map_coordinates(M, M, 3),
    "cannot change an axis of size 2": lambda: ops.image.crop_images(M[None], 0, 2, 0, 1),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        BAD_CALLS[message]()
