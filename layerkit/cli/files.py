"""`python -m layerkit inspect FILE` and `python -m layerkit convert OLD NEW`."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from layerkit import models
from layerkit._common.printing import say
from layerkit.formats import translation
from layerkit.formats.contents import Contents
from layerkit.formats.old.provenance import BACKENDS
from layerkit.formats.reading import open_file

_GENERATIONS = {0: "0.x", 1: "1.x", 2: "2.x", 3: "3.x"}


def add_commands(subparsers: Any) -> None:
    parser = subparsers.add_parser("inspect", help="show what wrote a model's file, its layers and its weights")
    parser.add_argument("file")
    parser.set_defaults(run=_inspect)
    parser = subparsers.add_parser("convert", help="write a model from any Keras as .keras, .h5 or .onnx")
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--architecture", help="the JSON or YAML file, if OLD holds weights only")
    parser.add_argument("--source-backend", choices=BACKENDS, help="the backend, if OLD does not say")
    parser.set_defaults(run=_convert)


def _inspect(options: argparse.Namespace) -> None:
    """No model is made and no array is read, so this works on files with unknown layers too."""
    with open_file(options.file) as contents, translation.reporting_malformed("the model's config"):
        lines = [f"{options.file}: {contents.kind}", f"Written by: {_writer(contents)}"]
        if contents.config is not None:
            lines += ["", "Layers", *_layers(contents.config, 1)]
        if not contents.is_architecture_only:
            lines += ["", "Weights", *_weights(contents)]
    # A name from a file must not be able to steer the terminal.
    say("\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines))


def _writer(contents: Contents) -> str:
    if contents.format_version is not None:
        return f"layerkit, format version {contents.format_version}"
    writer = contents.writer if contents.config is None else translation.identify(contents.config, contents.writer)
    release = f"Keras {writer.version or _GENERATIONS[writer.generation]}"
    if contents.layers is None and not contents.is_architecture_only:
        return release  # this layout has one meaning on every backend
    if writer.backend is None:
        return f"{release}, on a backend that is not recorded"
    is_stated = contents.writer.is_backend_recorded or contents.layers is None
    return f"{release} on {writer.backend}{'' if is_stated else ' (going by the names of the weights)'}"


def _layers(entry: dict[str, Any], depth: int) -> Iterator[str]:
    config = entry.get("config", entry)  # Keras 0.x kept all in one dict, with the class as `name`
    settings: Any = config if isinstance(config, dict) else {"layers": config if isinstance(config, list) else []}
    name = settings.get("name") if "class_name" in entry else entry.get("custom_name")
    yield f"{'  ' * depth}{entry.get('class_name') or entry['name']} {name or ''}".rstrip()
    inner = [*settings.get("layers", ()), *settings.get("nodes", {}).values(), settings.get("layer")]
    for each in inner:
        if isinstance(each, dict):
            yield from _layers(each, depth + 1)


def _weights(contents: Contents) -> Iterator[str]:
    groups = contents.tree.items() if contents.layers is None else [(each.name, each) for each in contents.layers]
    for path, group in groups:
        if group.arrays:
            yield f"  {group.name or path}" + (f" ({path})" if group.name not in (None, path) and path else "")
            yield from (f"    {array.name}  {array.shape}  {array.dtype}" for array in group.arrays)
    yield from (f"  {array.name}  {array.shape}  {array.dtype}" for array in contents.top_level)
    yield f"{sum(array.size for array in contents.arrays()):,} values in {len(contents.arrays())} arrays"
    if contents.optimizer:
        yield f"The optimizer's state has {len(contents.optimizer)} more arrays"


def _convert(options: argparse.Namespace) -> None:
    new = Path(options.new)
    if new.suffix not in (".keras", ".h5", ".hdf5", ".onnx"):
        raise ValueError(f"Expected NEW to end in .keras, .h5 or .onnx, got {options.new!r}")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"note: {message}")
        if options.architecture is None:
            model = models.load_model(options.old, source_backend=options.source_backend)
        else:
            text = Path(options.architecture).read_text(encoding="utf-8-sig")
            parse = models.model_from_json if text.lstrip().startswith("{") else models.model_from_yaml
            model = parse(text, source_backend=options.source_backend)
            model.load_weights(options.old, source_backend=options.source_backend)
        write = model.save_weights if new.name.endswith(".weights.h5") else model.save
        (model.export if new.suffix == ".onnx" else write)(new)
    say(f"Wrote {new}")
