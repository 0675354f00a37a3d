import zipfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def old_files(tmp_path_factory):
    """What `record_old_files.py` recorded, as `<version>/<name>.<suffix>`."""
    folder = tmp_path_factory.mktemp("old")
    for path in Path(__file__).with_name("files").glob("keras-*.zip"):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder / path.stem.removeprefix("keras-"))
    return folder
