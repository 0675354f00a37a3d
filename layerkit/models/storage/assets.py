"""Files that a layer keeps beside its weights in a `.keras` archive, through `save_assets` and `load_assets`."""

import posixpath
import re
from pathlib import Path

from layerkit.formats.contents import Contents
from layerkit.layers import Layer
from layerkit.models.storage import tree


def _is_plain(name: str) -> bool:
    return all(re.fullmatch(r"\w[\w .()+,=@-]{0,199}", part) for part in name.split("/"))


def gather(model: Layer) -> dict[str, bytes]:
    import tempfile

    members = {}
    for path, owner in tree.walk(model):
        if hasattr(owner, "save_assets"):
            with tempfile.TemporaryDirectory() as folder:
                owner.save_assets(folder)
                for file in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
                    if not _is_plain(name := file.relative_to(folder).as_posix()):
                        raise ValueError(
                            f"The layer {owner.name!r} saves an asset {name!r}, and needs a plainer name for it"
                        )
                    members[posixpath.join("assets", path, name)] = file.read_bytes()
    return members


def restore(model: Layer, contents: Contents) -> None:
    """Each layer gets a folder of its own. Of a member's path, only the plain names below that folder are used."""
    import tempfile

    for path, owner in tree.walk(model) if contents.assets else ():
        prefix = posixpath.join("assets", path, "")
        names = [name.removeprefix(prefix) for name in contents.assets if name.startswith(prefix)]
        names = [name for name in names if _is_plain(name)]
        if names and hasattr(owner, "load_assets"):
            with tempfile.TemporaryDirectory() as folder:
                for name in names:
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, name).write_bytes(contents.assets[prefix + name]())
                owner.load_assets(folder)
