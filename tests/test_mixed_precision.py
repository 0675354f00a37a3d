import pytest

from layerkit import backend, layers, mixed_precision


@pytest.mark.parametrize("name", ["float16", "bfloat16", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(
    "use", [mixed_precision.set_global_policy, mixed_precision.Policy, lambda name: layers.Dense(1, dtype=name)]
)
def test_low_precision_is_refused(use, name):
    with pytest.raises(ValueError, match="not supported yet"):
        use(name)
    assert mixed_precision.global_policy().name == "float32"


def test_float64():
    assert layers.Dense(1, dtype=mixed_precision.Policy("float64")).get_config()["dtype"] == "float64"
    try:
        mixed_precision.set_global_policy(mixed_precision.Policy("float64"))
        assert layers.Dense(1).dtype == mixed_precision.global_policy().compute_dtype == "float64"
    finally:
        backend.set_floatx("float32")
