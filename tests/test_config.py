import doctest

import pytest

import layerkit as keras
from layerkit import config


def test_the_examples():
    assert doctest.testmod(config, extraglobs={"ops": keras.ops}) == (0, 4)


def test_name_scopes_nest_and_end():
    with keras.name_scope("a"), keras.name_scope("b"):
        inside = keras.Variable(0.0, name="v")
    assert (inside.name, inside.path, keras.Variable(0.0, name="v").path) == ("v", "a/b/v", "v")
    with pytest.raises(ValueError, match="no '/'"), keras.name_scope("a/b"):
        pass


def test_a_device_that_does_not_exist_changes_nothing():
    before = keras.backend.devices.device()
    with pytest.raises(ValueError, match="tpu"), keras.device("tpu:0"):
        pass
    assert keras.backend.devices.device() == before
