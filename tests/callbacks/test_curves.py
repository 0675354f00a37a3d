import pytest

from layerkit.callbacks import History
from tests.data.helpers import X, Y, linear_model
from tests.support import require


def test_the_lines_are_the_history_at_its_epochs(tmp_path):
    require("matplotlib").use("agg")
    model = linear_model()
    model.compile("sgd", "mse", metrics=["mae"])
    history = model.fit(X, Y, epochs=5, initial_epoch=1, validation_data=(X, Y), validation_freq=2, verbose=0)
    figure = history.plot(to_file=tmp_path / "curves.png")
    assert [axes.get_title() for axes in figure.axes] == ["loss", "mae"]
    lines = [(list(line.get_xdata()), list(line.get_ydata())) for line in figure.axes[1].lines]
    assert lines == [([2, 3, 4, 5], history.history["mae"]), ([2, 4], history.history["val_mae"])]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="'loss'"):
        history.plot("los")
    with pytest.raises(ValueError, match="nothing to plot"):
        History().plot()
