"""The archive format of CIFAR-10 and CIFAR-100."""

from pathlib import Path

import numpy as np

from layerkit._common.settings import image_data_format
from layerkit.datasets import _pickles
from layerkit.datasets._types import Split, TrainAndTest


def read(archive: Path, train_names: list[str], test_name: str, label_key: str, label_dtype: str) -> TrainAndTest:
    """Reads the named batches straight from the archive: unpacked copies would escape its checksum."""
    import tarfile

    batches = {}
    with tarfile.open(archive) as tar:
        for info in tar:
            name = info.name.rpartition("/")[2]
            if name in (*train_names, test_name) and (stream := tar.extractfile(info)):
                batches[name] = _pickles.load(stream)

    def join(names: list[str]) -> Split:
        planes = np.concatenate([batches[name][b"data"] for name in names]).reshape(-1, 3, 32, 32)
        labels = np.concatenate([batches[name][label_key.encode()] for name in names])
        images = planes if image_data_format() == "channels_first" else planes.transpose(0, 2, 3, 1)
        return np.ascontiguousarray(images), labels.astype(label_dtype).reshape(-1, 1)

    return join(train_names), join([test_name])
