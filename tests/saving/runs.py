"""What the tests run both here and in a process of its own."""

import os
import signal

import layerkit as lk
from layerkit import callbacks, layers
from tests.saving.models import data


def body():
    return [layers.Dense(5, "relu"), layers.BatchNormalization(), layers.Dropout(0.4), layers.Dense(2)]


class Net(lk.Model):
    def __init__(self):
        super().__init__()
        self.parts = body()

    def call(self, x):
        for part in self.parts:
            x = part(x)
        return x


def make_model():
    lk.utils.set_random_seed(0)
    model = lk.Sequential([lk.Input((4,)), *body()])
    model.compile(lk.optimizers.Adam(lk.optimizers.schedules.ExponentialDecay(0.1, 3, 0.5)), "mse")
    return model


def fit(model, epochs, *listeners):
    """Four steps an epoch."""
    return model.fit(data(30, 4), data(30, 2, seed=1), batch_size=8, epochs=epochs, verbose=0, callbacks=listeners)


def save(model, path):
    (model.save_weights if str(path).endswith(".weights.h5") else model.save)(path)


def save_without_room(path, room, is_fatal):
    """The system refuses to let a file grow beyond `room`, with an error or by killing the process."""
    import resource

    model = make_model()
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_fatal else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    save(model, path)


def backed_up_run(folder, save_freq, is_subclass, last_step=None):
    def kill(batch, logs):
        if int(model.optimizer.iterations) == last_step:
            os.kill(os.getpid(), 9)  # SIGKILL, or on Windows the status to end with

    lk.utils.set_random_seed(0)
    model = Net() if is_subclass else lk.Sequential([lk.Input((4,)), *body()])
    model.compile(lk.optimizers.Adam(0.05), "mse", metrics=["mae"])
    # The largest loss is the first, so these two have state that a resumed run could not work out again.
    stopper = callbacks.EarlyStopping("loss", mode="max", patience=9, restore_best_weights=True)
    plateau = callbacks.ReduceLROnPlateau("loss", mode="max", patience=2)
    schedule = callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9)
    backup, killer = callbacks.BackupAndRestore(folder, save_freq), callbacks.LambdaCallback(on_train_batch_end=kill)
    return model, fit(model, 4, backup, stopper, plateau, schedule, killer), stopper
