import csv

import numpy as np
import pytest

from layerkit import callbacks
from tests.callbacks.test_callbacks import X, Y, fit
from tests.utils.helpers import full_disk


def test_the_csv_file_holds_the_history(tmp_path):
    path = tmp_path / "log.csv"
    first = fit(callbacks.CSVLogger(path, ";"), validation_data=(X, Y), validation_freq=2).history
    second = fit(callbacks.CSVLogger(path, ";", append=True), epochs=3, initial_epoch=2).history
    losses = list(map(str, first["loss"] + second["loss"]))
    assert list(csv.reader(path.read_text().splitlines(), delimiter=";")) == [
        ["epoch", "loss", "val_loss"],
        ["0", losses[0], "NA"],
        ["1", losses[1], str(first["val_loss"][0])],
        ["2", losses[2], "NA"],
    ]


def appended(path, content, **logs):
    path.write_bytes(content)
    logger = callbacks.CSVLogger(path, append=True)
    logger.on_train_begin()
    for epoch in 1, 2:
        logger.on_epoch_end(epoch, {"loss": -0.5} | logs)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("saved", "kept"),
    [
        (b"\xef\xbb\xbfepoch,loss\r\n0,2\r\n", None),
        (b"epoch,loss\n0,2\n", None),
        (b"epoch,loss\r0,2\r", None),
        (b"Run 7 of caf\xe9\n\nEpoch, Loss \n0, 2\n", None),
        (b"epoch,loss\n0,2", b"epoch,loss\n0,2\n"),
        (b"epoch,loss\n0,2\n,\n\n", b"epoch,loss\n0,2\n"),
        (b'"epoch","loss"\n0,"2"\n', b"epoch,loss\n0,2\n"),
    ],
)
def test_appending_to_a_log_as_people_save_it(tmp_path, saved, kept):
    end = b"\r\n" if b"\r\n" in saved else b"\r" if b"\r" in saved else b"\n"
    assert appended(tmp_path / "log.csv", saved) == (kept or saved) + b"1,-0.5" + end + b"2,-0.5" + end


@pytest.mark.parametrize(
    ("saved", "last"),
    [
        (b"epoch;loss\n0;2,5\n", b"2;-0,5\n"),
        (b'"epoch";"loss"\n0;2.5\n', b"2;-0.5\n"),
        (b"epoch\tloss\n", b"2\t-0.5\n"),
    ],
)
def test_a_spreadsheets_separator_and_decimal_mark_are_kept(tmp_path, saved, last):
    assert appended(tmp_path / "log.csv", saved).endswith(last)


def test_columns_are_found_by_name_and_added(tmp_path):
    content = appended(tmp_path / "log.csv", b"loss,epoch\n2,0,a note\n", f1=np.float32(0.75))
    assert content == b"loss,epoch,,f1\n2,0,a note,NA\n-0.5,1,NA,0.75\n-0.5,2,NA,0.75\n"


@pytest.mark.parametrize(
    "saved", [b"epoch|loss\n0|2\n", "epoch,loss\n".encode("utf-16"), b'epoch,loss\n0,"2\n', b"0,2"]
)
def test_a_log_that_cannot_be_continued_is_named_and_kept(tmp_path, saved):
    (path := tmp_path / "log.csv").write_bytes(saved)
    with pytest.raises(ValueError, match=r"log\.csv.*separator"):
        callbacks.CSVLogger(path, append=True).on_train_begin()
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("text", "cell"),
    [("=1+1", "'=1+1"), (" @A1", "' @A1"), ("-1+A1", "'-1+A1"), ("-1e-3", "-1e-3"), ("\x1b[2J\n", r"\x1b[2J\n")],
)
def test_text_stays_text(tmp_path, text, cell):
    content = appended(tmp_path / "log.csv", b"", **{text: text})
    assert [row[cell] for row in csv.DictReader(content.decode().splitlines())] == [cell, cell]


def test_an_edit_during_training_is_kept(tmp_path):
    logger = callbacks.CSVLogger(path := tmp_path / "log.csv")
    logger.on_train_begin()
    logger.on_epoch_end(0, {"loss": 2})
    path.write_bytes(b"loss,epoch\n2,0")
    logger.on_epoch_end(1, {"loss": 1})
    assert path.read_bytes() == b"loss,epoch\n2,0\n1,1\n"


@pytest.mark.parametrize("logs", [{}, {"new": 1}])
def test_a_full_disk_leaves_whole_rows(tmp_path, logs):
    (path := tmp_path / "log.csv").write_bytes(before := b"epoch,loss\n0,2\n")
    with full_disk(len(before) + 2), pytest.raises(OSError, match=r"log\.csv"):
        appended(path, before, **logs)
    assert path.read_bytes() == before


def test_a_resumed_run_keeps_its_rows(tmp_path):
    def run(*others):
        fit(*others, callbacks.CSVLogger(tmp_path / "log.csv"), callbacks.BackupAndRestore(tmp_path / "b"), epochs=3)

    with pytest.raises(ZeroDivisionError):
        run(callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: 1 / (epoch - 2)))
    run()
    assert [line[0] for line in (tmp_path / "log.csv").read_text().splitlines()] == list("e012")
