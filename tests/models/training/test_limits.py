import numpy as np
import pytest

import layerkit as keras
from layerkit import config

X = np.ones((10, 2), "float32")
DATA = {
    "arrays": lambda: {"x": X, "y": X, "batch_size": 2},
    "a data set": lambda: {"x": keras.data.Dataset.from_tensor_slices((X, X)).batch(2)},
    "one of unknown length": lambda: {
        "x": keras.data.Dataset.from_tensor_slices((X, X)).filter(lambda x, y: True).batch(2)
    },
}


@pytest.fixture
def model():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.compile("sgd", "mse")
    yield model
    config.set_max_epochs(None)
    config.set_max_steps_per_epoch(None)


@pytest.mark.filterwarnings("ignore:fit .* asks")
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(("epochs", "steps", "total"), [(None, None, 15), (2, None, 10), (None, 3, 9), (9, 9, 15)])
def test_fit_keeps_to_the_limits(model, data, epochs, steps, total):
    config.set_max_epochs(epochs)
    config.set_max_steps_per_epoch(steps)
    model.fit(**DATA[data](), epochs=3, verbose=0)
    assert int(model.optimizer.iterations) == total
    assert (config.max_epochs(), config.max_steps_per_epoch()) == (epochs, steps)


@pytest.mark.parametrize("limit", [config.set_max_epochs, config.set_max_steps_per_epoch])
def test_a_limit_is_announced_and_spares_predict(model, limit):
    limit(1)
    with pytest.warns(UserWarning, match=limit.__name__):
        model.fit(X, X, 2, epochs=2, verbose=0)
    assert len(model.predict(X, 2, verbose=0)) == len(X)
    with pytest.raises(ValueError, match=limit.__name__.removeprefix("set_")):
        limit(0)
