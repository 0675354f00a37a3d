"""Files that a layer keeps beside its weights in a `.keras` archive, through `save_assets` and `load_assets`."""

import posixpath
import re
from pathlib import Path
from typing import Any

from layerkit.formats.contents import Contents
from layerkit.models.storage import tree


def gather(model: Any) -> dict[str, bytes]:
    import tempfile

    members = {}
    for path, owner in tree.walk(model):
        if hasattr(owner, "save_assets"):
            with tempfile.TemporaryDirectory() as folder:
                owner.save_assets(folder)
                for file in sorted(Path(folder).iterdir()):
                    members[posixpath.join("assets", path, file.name)] = file.read_bytes()
    return members


def restore(model: Any, contents: Contents) -> None:
    """Each layer gets a folder of its own. Of a member's path, only a last part that is a plain name is used."""
    import tempfile

    for path, owner in tree.walk(model) if contents.assets else ():
        prefix = posixpath.join("assets", path, "")
        names = [name.removeprefix(prefix) for name in contents.assets if name.startswith(prefix)]
        names = [name for name in names if re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII)]
        if names and hasattr(owner, "load_assets"):
            with tempfile.TemporaryDirectory() as folder:
                for name in names:
                    Path(folder, name).write_bytes(contents.assets[prefix + name]())
                owner.load_assets(folder)
