import numpy as np
import pytest

import layerkit as keras
from layerkit import callbacks
from tests.support import require

X, Y = np.arange(6.0)[:, None], np.arange(6) % 2
SCORES = [5, 4, 4.05, 3.98, 3, 3.1, 3.2, 3.3, 2, 2.5, 2.6, 2.7, 2.8, 2.9]


def small_model(framework=keras, **options):
    model = framework.Sequential([framework.Input((1,)), framework.layers.Dense(1, kernel_initializer="ones")])
    model.compile(framework.optimizers.SGD(0.01), "mse", **options)
    return model


def fit(*listeners, model=None, epochs=2, y=Y, **options):
    model = model or small_model()
    return model.fit(X, y, batch_size=2, epochs=epochs, callbacks=list(listeners), verbose=0, shuffle=False, **options)


def replay(callback, scores=SCORES, framework=keras, start=0, state=None):
    """Tells the callback these validation losses. The bias counts epochs. Returns each epoch's rate, and the bias."""
    model, rates = small_model(framework), []
    model.stop_training = False
    callback.set_model(model)
    callback.on_train_begin()
    if state is not None:
        callback._restore(state)
    for epoch, score in enumerate(scores, start):
        model.weights[1].assign([epoch])
        callback.on_epoch_begin(epoch, {})
        callback.on_epoch_end(epoch, {"val_loss": score})
        rates.append(float(model.optimizer.learning_rate.numpy()))
        if model.stop_training:
            break
    callback.on_train_end()
    return rates, model.get_weights()[1].item()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("EarlyStopping", {}),
        ("EarlyStopping", {"patience": 2, "restore_best_weights": True}),
        ("EarlyStopping", {"patience": 2, "min_delta": 0.1}),
        ("EarlyStopping", {"patience": 3, "baseline": 2.5, "restore_best_weights": True}),
        ("EarlyStopping", {"patience": 2, "mode": "max", "start_from_epoch": 4}),
        ("EarlyStopping", {"patience": 99, "restore_best_weights": True}),
        ("ReduceLROnPlateau", {"patience": 1, "factor": 0.5, "min_lr": 1e-3}),
        ("ReduceLROnPlateau", {"patience": 1, "cooldown": 2, "min_delta": 0.1}),
        ("ReduceLROnPlateau", {"patience": 3, "mode": "max"}),
        ("LearningRateScheduler", {"schedule": lambda epoch, rate: rate * 0.9}),
        ("LearningRateScheduler", {"schedule": lambda epoch: 1 / (1 + epoch)}),
    ],
)
def test_decisions_are_those_of_keras(name, options):
    ours, theirs = (
        replay(getattr(each.callbacks, name)(**options), framework=each) for each in (keras, require("keras"))
    )
    assert ours == theirs


def test_early_stopping_restores_the_best_epoch_and_nan_is_never_the_best():
    rates, kept = replay(callbacks.EarlyStopping(patience=2, restore_best_weights=True), [np.nan, 3, 2, 4, np.nan, 1])
    assert (len(rates), kept) == (5, 2)


def test_a_restored_callback_carries_on():
    first, second = (callbacks.EarlyStopping(patience=3, restore_best_weights=True) for _ in range(2))
    replay(first, [2, 1, 3])
    rates, kept = replay(second, [3, 3, 3, 3], start=3, state=first._state())
    assert (len(rates), kept) == (2, 1)


@pytest.mark.parametrize(("name", "rises"), [("val_loss", False), ("mae", False), ("accuracy", True), ("auc", True)])
def test_the_direction_follows_the_metric(name, rises):
    callback = callbacks.EarlyStopping(name)
    callback.set_model(small_model(metrics=["mae", "accuracy"]))
    assert callback._is_improvement(2, 1) is rises


def test_an_unknown_direction_or_figure_is_reported():
    def spread(y_true, y_pred):
        return y_pred - y_true

    with pytest.raises(ValueError, match="mode='max'"):
        fit(callbacks.EarlyStopping("spread"), model=small_model(metrics=[spread]))


class Misspelt(callbacks.Callback):
    def on_epoch_ends(self, epoch, logs=None): ...


def scoring(name, every=1):
    def score(epoch, logs):
        if epoch % every == 0:
            logs[name] = 1

    return callbacks.LambdaCallback(on_epoch_end=score)


VALIDATED = {"validation_data": (X, Y)}


@pytest.mark.parametrize(
    ("listeners", "options", "message"),
    [
        ([callbacks.EarlyStopping()], {}, "no epoch .* validated"),
        ([callbacks.ReduceLROnPlateau()], VALIDATED | {"validation_freq": 3}, "no epoch .* validated"),
        ([callbacks.ModelCheckpoint("a.keras", save_best_only=True)], {}, "no epoch .* validated"),
        ([callbacks.EarlyStopping("val_los")], VALIDATED, "Did you mean 'val_loss'"),
        ([callbacks.EarlyStopping("f1", mode="max"), scoring("f1")], {}, "earlier in the list"),
        ([callbacks.ModelCheckpoint("a.keras", save_best_only=True, save_freq=2)], VALIDATED, "after batches"),
        ([callbacks.ReduceLROnPlateau("loss", min_lr=0.01)], {}, "min_lr=0.01"),
        ([callbacks.SwapEMAWeights()], {}, "use_ema"),
        ([Misspelt()], {}, "Did you mean 'on_epoch_end'"),
    ],
)
def test_a_callback_that_can_never_act_is_refused(listeners, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=f"can never act.*{message}"):
        fit(*listeners, **options)


def test_a_plateau_under_a_schedule_is_refused_before_training():
    (model := small_model()).compile(keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.1, 9)), "mse")
    with pytest.raises(ValueError, match="schedule"):
        fit(callbacks.ReduceLROnPlateau("loss"), model=model)
    assert int(model.optimizer.iterations) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("earlier", "monitor", "options", "epochs"),
    [
        ([], "val_loss", VALIDATED | {"validation_freq": 2}, 4),
        ([scoring("val_f1", every=2)], "val_f1", {}, 3),
        ([], "auc", {}, 2),
        ([], "val_acc", VALIDATED, 2),
    ],
)
def test_a_figure_is_found_in_some_epochs_or_under_its_other_name(earlier, monitor, options, epochs):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(0.0), "mse", metrics=[keras.metrics.AUC(name="auc_1"), "accuracy"])
    stop = callbacks.EarlyStopping(monitor, mode="min")
    assert len(fit(*earlier, stop, model=model, epochs=9, **options).epoch) == epochs


def test_a_checkpoint_that_is_used_again(tmp_path):
    keep, model = callbacks.ModelCheckpoint(tmp_path / "0.keras", "loss", save_best_only=True), small_model()
    best = min(fit(keep, model=model).history["loss"])
    fit(keep, model=model, y=Y + 99)
    assert keep.best == best
    with pytest.raises(ValueError, match=rf"0\.keras.*initial_value_threshold={best}"):
        fit(keep, y=Y + 99)
    keep.filepath = tmp_path / "1.keras"
    fit(keep, y=Y + 99)
    keep.filepath.rename(tmp_path / "moved.keras")
    fit(keep, y=Y + 999)
    assert keep.filepath.exists()


@pytest.mark.parametrize("swap_on_epoch", [False, True])
def test_swapping_in_the_average_leaves_training_as_it_was(swap_on_epoch):
    def run(*listeners):
        (model := small_model()).compile(keras.optimizers.SGD(0.01, use_ema=True, ema_momentum=0.9), "mse")
        seen = []
        watch = callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: seen.append(model.get_weights()[0].item()))
        history = fit(*listeners, watch, model=model, **VALIDATED).history
        return history, seen[-1], model.get_weights()[0].item(), model.evaluate(X, Y, 2, verbose=0)

    plain, own, average, loss = run()
    history, seen, final, _ = run(callbacks.SwapEMAWeights(swap_on_epoch))
    assert own != average == final and seen == (average if swap_on_epoch else own)
    assert history["loss"] == plain["loss"] and history["val_loss"][-1] == loss != plain["val_loss"][-1]


def test_a_bar_for_a_loop_of_ones_own_shows_names_as_text(capsys):
    listener = callbacks.CallbackList(add_progbar=True, epochs=2, steps=3)
    listener.on_epoch_begin(0)
    listener.on_train_batch_end(2)
    listener.on_test_begin()
    listener.on_test_end({})
    listener.on_epoch_end(0, {"a\x1b[2J": 1})
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("Epoch 1/2 3/3") and line.endswith("a\\x1b[2J: 1.0000")


def test_the_scheduled_rate_reaches_the_history():
    history = fit(callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2))
    np.testing.assert_allclose(history.history["learning_rate"], [0.005, 0.0025], 1e-6)


def test_a_mistake_inside_a_schedule_is_not_hidden():
    with pytest.raises(TypeError, match="unsupported operand"):
        fit(callbacks.LearningRateScheduler(lambda epoch, rate: rate + None))


def test_checkpoints_keep_only_the_best(tmp_path):
    path = tmp_path / "new" / "{epoch}-{val_loss:.0f}.weights.h5"
    checkpoint = callbacks.ModelCheckpoint(path, save_best_only=True, save_weights_only=True, initial_value_threshold=6)
    replay(checkpoint, [7, 5, np.nan, 5, None, 2, 3])
    assert sorted(each.name for each in path.parent.iterdir()) == ["2-5.weights.h5", "6-2.weights.h5"]
    (model := small_model()).load_weights(path.parent / "6-2.weights.h5")
    assert model.get_weights()[1] == 5


def test_checkpoints_by_batch_count_across_epochs(tmp_path):
    fit(callbacks.ModelCheckpoint(tmp_path / "{epoch}-{batch}.keras", save_freq=2))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["1-2.keras", "2-1.keras", "2-3.keras"]


def test_epoch_callbacks_do_not_listen_to_batches():
    quiet = [callbacks.ModelCheckpoint("a.keras"), callbacks.TerminateOnNaN(), callbacks.LambdaCallback()]
    assert not callbacks.CallbackList(quiet)._listens_to_batches()


def test_lambda_callback():
    heard = []
    hook = {"on_batch_end": lambda batch, logs: heard.append(batch)}
    fit(callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: heard.append(list(logs)), **hook), epochs=1)
    assert heard == [0, 1, 2, ["loss"]]


def test_terminate_on_nan_stops_quietly_with_the_last_good_weights(capsys):
    y, expected = np.where(np.arange(6) == 3, np.nan, Y), small_model()
    expected.train_on_batch(X[:2], y[:2])
    history = fit(callbacks.TerminateOnNaN(), y=y)
    np.testing.assert_equal(history.model.get_weights(), expected.get_weights())
    assert history.epoch == [0] and "batch 2" in capsys.readouterr().out
    for kind in FloatingPointError, RuntimeError:
        with pytest.raises(kind):
            fit(callbacks.TerminateOnNaN(raise_error=True), y=y)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: callbacks.EarlyStopping(mode="maximum"), "'max'"),
        (lambda: callbacks.ReduceLROnPlateau(factor=1), "less than 1"),
        (lambda: callbacks.ModelCheckpoint("a.keras", save_weights_only=True), r"\.weights\.h5"),
        (lambda: callbacks.ModelCheckpoint("a.keras", save_freq="batch"), "save_freq"),
        (lambda: fit(callbacks.ModelCheckpoint("{val_acc}.keras")), "val_acc"),
        (lambda: callbacks.LambdaCallback(on_epoch_ends=print), "'on_epoch_end'"),
        (lambda: fit(callbacks.LearningRateScheduler(lambda epoch: None)), "learning_rate"),
        (lambda: fit(print), "Callback"),
    ],
)
def test_bad_input(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_each_of_several_optimizers_is_steered():
    fast, slow = keras.optimizers.SGD(0.04, name="fast"), keras.optimizers.SGD(0.01, name="slow")
    (model := small_model()).compile(
        keras.optimizers.MultiOptimizer(keras.optimizers.OptimizerMap(slow, {".*bias": fast})), "mse"
    )
    lower = callbacks.ReduceLROnPlateau("loss", 0.5, patience=1, min_delta=99)
    history = fit(callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2), lower, model=model).history
    assert history["learning_rate_fast"] == pytest.approx([0.02, 0.01])
    assert [float(each.learning_rate) for each in (fast, slow)] == pytest.approx([0.005, 0.00125])
