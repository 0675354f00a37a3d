"""Finds a checkpoint's files, in a folder or on Hugging Face, and reads its config and its card."""

import contextlib
import dataclasses
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from layerkit._common import checks, extras

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
_HUB_NAME = re.compile(r"(?:hf[-_]hub:)?(?:(\w[\w.-]*)/)?(\w[\w.-]*)(?:@(.+))?")
_NO_PICKLES = "Pickled weights (.bin, .pt, .pth) can run code, and are never read"


class Folder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            error = NotADirectoryError if path.exists() else FileNotFoundError
            raise error(f"Expected a folder with {CONFIG} and {WEIGHTS}, but {str(path)!r} is no folder")
        self.path, self.name = path, str(path)

    def file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise FileNotFoundError(f"The checkpoint {self.name!r} has no {name}{_advice(name)}")
        return self.path / name


class Repository:
    """The cache is used without asking the server, so a model that was loaded once starts at once, and offline."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision
        self._hub = extras.require("huggingface_hub", "pretrained", "Loading a checkpoint by name")
        # With one of the two absent both are asked for, or they might come from different commits.
        self._is_cached = all(isinstance(self._cached(file), str) for file in (CONFIG, WEIGHTS))

    def _cached(self, name: str) -> Any:
        return self._hub.try_to_load_from_cache(self.name, name, revision=self.revision)

    def file(self, name: str) -> Path:
        cached = self._cached(name) if self._is_cached else None
        if isinstance(cached, str):
            return Path(cached)
        absent = f"The checkpoint {self.name!r} has no {name}{_advice(name)}"
        if cached is not None:
            raise FileNotFoundError(absent)
        # A later commit would turn the cache's branch away from the weights that it holds.
        revision = Path(self._cached(CONFIG)).parent.name if self._is_cached else self.revision
        try:
            return self._download(name, revision)
        except Exception as error:  # the hub lets its HTTP library's own errors through
            errors = self._hub.errors
            if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
                raise FileNotFoundError(absent) from error
            raise OSError(
                f"{self.name!r} is not a folder, its {name} is not in the cache, and it could not be downloaded from"
                " Hugging Face. Check your connection, and the name, which is like 'timm/resnet18.a1_in1k'. Or"
                f" pass a folder with {CONFIG} and {WEIGHTS}. The cause: {str(error).strip()}"
            ) from error

    def _download(self, name: str, revision: str | None) -> Path:
        from tqdm.auto import tqdm

        hub = self._hub
        # Without a network this fails at once, where the download would try again for half a minute.
        with contextlib.suppress(hub.errors.HfHubHTTPError):
            hub.get_hf_file_metadata(hub.hf_hub_url(self.name, name, revision=revision))

        class Bar(tqdm):
            """Unlike the hub's own, it also shows in a log."""

            def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
                interval = 0.1 if sys.stderr.isatty() else 10.0
                super().__init__(*args, **kwargs | {"mininterval": interval, "disable": False})

        is_shown = name == WEIGHTS and not hub.utils.are_progress_bars_disabled()
        return Path(hub.hf_hub_download(self.name, name, revision=revision, tqdm_class=Bar if is_shown else None))


def _advice(name: str) -> str:
    return f". {_NO_PICKLES}" if name == WEIGHTS else ""


def locate(name_or_folder: str | os.PathLike[str]) -> Folder | Repository:
    if not isinstance(name_or_folder, (str, os.PathLike)) or not os.fspath(name_or_folder):
        raise ValueError(f"Expected a checkpoint's name or a folder, got {name_or_folder!r}")
    match = _HUB_NAME.fullmatch(name_or_folder) if isinstance(name_or_folder, str) else None
    if match is None or os.path.exists(name_or_folder):
        return Folder(Path(name_or_folder).expanduser())
    return Repository(f"{match[1] or 'timm'}/{match[2]}", match[3])


@dataclasses.dataclass(frozen=True)
class Config:
    architecture: str
    arguments: dict[str, Any]  # how the network differs from the architecture of that name
    classes: int
    class_names: list[str] | None
    input_shape: tuple[int, ...]  # channels last
    mean: list[float]
    std: list[float]
    pretrained_cfg: dict[str, Any]


def read_config(path: Path) -> Config:
    try:
        return _config(json.loads(path.read_bytes()))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is not the config of a timm checkpoint: {error}") from error


def _config(whole: Any) -> Config:
    if not isinstance(whole, dict) or not isinstance(whole.get("architecture"), str):
        is_transformers = isinstance(whole, dict) and "model_type" in whole
        raise ValueError(f"it names no 'architecture'{'. It is for the transformers library' * is_transformers}")
    cfg = whole.get("pretrained_cfg", whole)  # early checkpoints have it all at the top
    if missing := [key for key in ("input_size", "mean", "std") if key not in cfg]:
        raise ValueError(f"its 'pretrained_cfg' has no {missing[0]!r}")
    arguments = {key: whole[key] for key in ("global_pool",) if whole.get(key)} | (whole.get("model_args") or {})
    channels, *size = checks.integers("input_size", cfg["input_size"], 3)
    channels = checks.integer("in_chans", arguments.pop("in_chans", channels))
    size = list(checks.integers("img_size", arguments.pop("img_size", size), 2))
    classes = (cfg | whole | arguments).get("num_classes")
    classes = checks.integer("num_classes", classes, 0)
    arguments.pop("num_classes", None)
    mean, std = [checks.number("mean", x) for x in cfg["mean"]], [checks.number("std", x, 1e-9) for x in cfg["std"]]
    if not {len(mean), len(std)} <= {1, channels}:
        raise ValueError(f"expected a 'mean' and a 'std' for each of {channels} channels, got {mean} and {std}")
    names = _class_names(cfg | whole, classes)
    return Config(whole["architecture"], arguments, classes, names, (*size, channels), mean, std, cfg)


def _class_names(config: dict[str, Any], classes: int) -> list[str] | None:
    names = config.get("label_names") or config.get("labels")
    if isinstance(names, dict):
        return [str(names.get(str(index), index)) for index in range(classes)]
    return [str(name) for name in names] if names and len(names) == classes else None


def read_license(source: Folder | Repository, config: Config) -> str | None:
    """What the header of the model's card says, or else its config."""
    try:
        card = source.file(CARD).read_text("utf-8-sig", "replace")
    except OSError:
        card = ""
    header = re.match(r"\s*---\n(.*?)\n---", card, re.DOTALL)
    for key in ("license_name", "license"):
        if header and (found := re.search(rf"^{key}:[ \t]*(\S.*|(?:\n *- .*)+)", header[1], re.MULTILINE)):
            return ", ".join(line.strip(" -'\"[]") for line in found[1].strip().splitlines())
    return config.pretrained_cfg.get("license")
