import numpy as np
import pytest

import layerkit as keras
from layerkit.callbacks import TensorBoard
from tests.data.helpers import X, Y, linear_model
from tests.support import require


def events(folder):
    reader = require("tensorboard.backend.event_processing.event_accumulator")
    return reader.EventAccumulator(str(folder), reader.STORE_EVERYTHING_SIZE_GUIDANCE).Reload()


def scalars(folder, tag):
    return {event.step: event.value for event in events(folder).Scalars(tag)}


def test_the_events_read_back(tmp_path):
    require("tensorboardX")
    model = linear_model()
    board = TensorBoard(tmp_path, histogram_freq=2, update_freq=4, write_steps_per_second=True)
    history = model.fit(X, Y, 4, 3, 0, [board], validation_data=(X[:5], Y[:5]), validation_freq=2).history
    train, validation = tmp_path / "train", tmp_path / "validation"
    assert scalars(train, "epoch_loss") == pytest.approx(dict(enumerate(history["loss"])))
    assert scalars(train, "epoch_learning_rate")[2] == pytest.approx(0.01)
    assert list(scalars(train, "batch_loss")) == [4, 8, 12, 16]
    assert list(scalars(train, "epoch_steps_per_second")) == [0, 1, 2]
    assert scalars(validation, "epoch_loss") == pytest.approx({1: history["val_loss"][0]})
    assert scalars(validation, "evaluation_loss_vs_iterations") == pytest.approx({12: history["val_loss"][0]})
    histograms = events(train).Histograms(f"{model.weights[0].path}/histogram")
    assert [each.step for each in histograms] == [0, 2]
    assert histograms[1].histogram_value.max == pytest.approx(model.get_weights()[0].max())
    (summary,) = events(train).Tensors("model/text_summary")
    assert b"    Trainable params: 4" in summary.tensor_proto.string_val[0]


def test_evaluate_writes_too(tmp_path):
    require("tensorboardX")
    loss = linear_model().evaluate(X, Y, verbose=0, callbacks=[TensorBoard(tmp_path)])
    assert scalars(tmp_path / "validation", "evaluation_loss_vs_iterations") == pytest.approx({0: loss})


def test_pictures_and_embeddings(tmp_path):
    require("tensorboardX")
    require("PIL")
    words = keras.layers.Embedding(5, 3, name='a "b"')
    (model := keras.Sequential([words, keras.layers.Reshape((2, 3, 1)), keras.layers.Conv2D(4, 2)])).compile(
        "sgd", "mse"
    )
    board = TensorBoard(tmp_path, 1, write_images=True, embeddings_freq=1, embeddings_metadata="words.tsv")
    model.fit(np.ones((2, 2), int), np.ones((2, 1, 2, 4)), verbose=0, callbacks=[board])
    (picture,) = events(tmp_path / "train").Images(f"{model.weights[1].path}/image")
    assert (picture.height, picture.width) == (2, 8)
    config = require("tensorboard.plugins.projector").ProjectorConfig()
    require("google.protobuf.text_format").Parse((tmp_path / "projector_config.pbtxt").read_text(), config)
    (entry,) = config.embeddings
    assert (entry.tensor_name, entry.metadata_path) == (words.name, "words.tsv")
    np.testing.assert_allclose(np.loadtxt(tmp_path / entry.tensor_path), words.get_weights()[0], 1e-6)


def test_profiling_is_refused():
    with pytest.raises(ValueError, match="profile_batch"):
        TensorBoard(profile_batch=(1, 2))
