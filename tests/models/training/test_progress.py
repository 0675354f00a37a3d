"""What `fit` shows, in a log file and in a terminal."""

import os
import re
import sys

import pytest

from layerkit.callbacks import progress
from tests.models.helpers import LABELS, X, classifier, fit


def train(verbose):
    return fit(classifier(metrics=["accuracy"]), batch_size=5, epochs=2, validation_data=(X, LABELS), verbose=verbose)


def assert_lines_match_history(lines, history):
    assert len(lines) == 2
    for epoch, line in enumerate(lines):
        assert line.startswith(f"Epoch {epoch + 1}/2 5/5")
        assert dict(re.findall(r"(\w+): (\S+)", line)) == {
            name: f"{values[epoch]:.4f}" for name, values in history.items()
        }


@pytest.mark.parametrize("verbose", ["auto", 1, 2])
def test_a_log_gets_one_plain_line_an_epoch(capsys, verbose):
    history, text = train(verbose), capsys.readouterr().out
    assert text.isascii() and text.replace("\n", "").isprintable()
    assert_lines_match_history(text.splitlines(), history)


def test_a_log_hears_of_a_long_epoch(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    train(1)
    assert "Epoch 1/2 3/5" in capsys.readouterr().out


def test_verbose_0_is_silent(capsys):
    train(0)
    assert capsys.readouterr().out == ""


def test_a_terminal_gets_a_moving_bar_and_is_left_with_the_same_lines(monkeypatch):
    termios = pytest.importorskip("termios")
    reader, writer = os.openpty()
    termios.tcsetwinsize(writer, (24, 100))
    with open(writer, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        patch.setattr(progress, "_REFRESH_SECONDS", 0)
        history = train(1)
        print("end", flush=True)
        text = b""
        while not text.endswith(b"end\r\n"):
            text += os.read(reader, 1 << 16)
    os.close(reader)
    assert re.search(r"\rEpoch 1/2 3/5 \|█+ +\|.*loss: ", text.decode())
    assert_lines_match_history([line.split("\r")[-1] for line in text.decode().split("\r\n")[:-2]], history)
