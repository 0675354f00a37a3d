"""Loads a file's weights into a model."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from layerkit import activations
from layerkit._common import transaction
from layerkit._common.names import check_choice
from layerkit.backend.geometry import standardize_padding
from layerkit.formats.contents import Contents, release_of
from layerkit.formats.old import padding
from layerkit.formats.old.arrays import Conventions, has_flipped_kernel
from layerkit.formats.old.provenance import BACKENDS, Provenance, likely_backend
from layerkit.layers import Layer
from layerkit.layers.base.spatial import Windowed
from layerkit.models.storage import pairing
from layerkit.models.storage.assignment import Mismatch, Placed, assign, target_of
from layerkit.models.storage.configured import Configured


class LoadReport(NamedTuple):
    """What `load_weights` did, by layer name."""

    loaded: list[str]
    skipped: dict[str, str]  # the model's layers that kept their weights, and why
    unused: list[str]  # the file's layers that went nowhere


class Options(NamedTuple):
    """The arguments of `load_weights`."""

    source_backend: str | None = None
    source_version: str | None = None
    by_name: bool = False
    skip_mismatch: bool = False
    skipped: tuple[Any, ...] = ()


def load(
    model: Configured, contents: Contents, options: Options, is_own_file: bool = False
) -> tuple[LoadReport, list[Placed]]:
    """Changes the weights, in the caller's transaction if any. `is_own_file`: the model's config came from it too."""
    source = model._provenance
    is_from_config = source is not None and (
        is_own_file or max(source.writer.generation, contents.writer.generation) < 3
    )
    source = source if is_from_config else None
    conventions = _conventions(contents, source, options)
    paired = pairing.pair(
        model, contents, conventions, source.layer_order if source else {}, options.by_name, options.skipped
    )
    report = LoadReport([], {layer.name: "the file has no weights for it" for layer in paired.missing}, paired.unused)
    if not (options.by_name or options.skip_mismatch):
        _refuse_leftovers(paired)
    placed: list[Placed] = []
    for layer, parts in paired.found:
        try:
            with transaction.Transaction():
                for part in parts:
                    assign(part)
        except Mismatch as error:
            if not options.skip_mismatch:
                raise
            report.skipped[layer.name] = str(error)
        else:
            report.loaded.append(layer.name)
            placed += parts
    if not report.loaded and (model.weights or report.unused) and not options.skipped:
        raise ValueError(f"none of its layers matches the model's. {_leftovers(report)}")
    if conventions.generation < 3:
        _check_what_is_open(contents, source, options, placed, conventions)
        if source is None:
            _check_hand_built(model, conventions)
    if source is not None:
        _follow_backend(model, source, conventions.backend)
    if report.skipped or report.unused:
        warnings.warn(f"Loaded {len(report.loaded)} of the model's layers. {_leftovers(report)}".strip(), stacklevel=4)
    return report, placed


def _refuse_leftovers(paired: pairing.Pairing) -> None:
    advice = "To load the rest, pass skip_mismatch=True"
    for layer in paired.missing:
        shapes = [variable.shape for variable in layer.weights]
        raise Mismatch(
            f"layer {layer.name!r} expects weights of shapes {shapes}, but the file has none for it. {advice}"
        )
    if paired.unused:
        raise Mismatch(f"it has weights for {paired.unused[:8]}, which the model lacks or has not built. {advice}")


def _leftovers(report: LoadReport) -> str:
    skipped = "".join(f"Skipped {name!r}: {reason}. " for name, reason in report.skipped.items())
    return skipped + (f"The file's {report.unused} went unused." if report.unused else "")


def _conventions(contents: Contents, source: Provenance | None, options: Options) -> Conventions:
    writer = contents.writer
    if options.source_backend is not None:
        backend = check_choice("source_backend", options.source_backend, BACKENDS)
    elif source is not None and (source.is_backend_given or writer.backend is None):
        backend = source.backend
    else:
        backend = likely_backend(writer)
    release = (0, 3, 3) if writer.generation == 0 else writer.release or (source and source.normalization_release)
    if options.source_version is not None and not (release := release_of(options.source_version)):
        raise ValueError(f"source_version must be a release of Keras, such as '1.0.5', got {options.source_version!r}")
    return Conventions(writer.generation, backend, release or None)


def _check_what_is_open(
    contents: Contents, source: Provenance | None, options: Options, placed: Sequence[Placed], conventions: Conventions
) -> None:
    """Refuses an old file that does not tell something on which the result depends."""
    targets = [target_of(each.layer) for each in placed]
    kernels = list(filter(has_flipped_kernel, targets))
    is_told = options.source_backend or contents.writer.backend or (source is not None and source.writer.backend)
    if not is_told and (kernels or (source is not None and source.paddings)):
        # Keras 0.x ran on Theano, until its last releases added TensorFlow and, for that, the order "tf".
        if conventions.generation or any(len(each.shapes[0]) > 3 and not each.channels_first for each in kernels):
            raise ValueError(
                "it does not tell which backend wrote it, and convolution differs between them."
                " Pass source_backend='theano' or 'tensorflow'"
            )
        warnings.warn(
            "Keras 0.x's kernels in Theano's order are read as Theano's, unless source_backend says otherwise",
            stacklevel=5,
        )
    if conventions.generation == 1 and not conventions.release and any(t.kind == "BatchNormalization" for t in targets):
        raise ValueError(
            "it does not tell which Keras 1 wrote it, and batch normalisation changed in 1.0.6 and 1.0.8."
            " Pass source_version='1.2.2', or the release that it was"
        )


def _follow_backend(model: Configured, source: Provenance, backend: str) -> None:
    """An architecture without weights had to assume a backend. If that was wrong, its padding moves; no shape does."""
    if (backend == "theano") == (source.backend == "theano"):
        return
    for path, layer in pairing.descendants(model, (), {}):
        if path in source.paddings and isinstance(layer, Windowed):
            arguments = dict(source.paddings[path][backend != "theano"])
            arguments["padding"] = standardize_padding(arguments["padding"], layer.rank)
            if arguments.get("output_padding"):
                arguments["output_padding"] = tuple(arguments["output_padding"])
            for name, value in {**arguments, "_slide": layer._slide._replace(**arguments)}.items():
                transaction.change(layer, name, value)
    transaction.change(model, "_provenance", dataclasses.replace(source, backend=backend))


def _check_hand_built(model: Layer, conventions: Conventions) -> None:
    """Weights can be converted, but a model written in code means what it says today."""
    for layer in model._flatten_layers():
        if activations.hard_sigmoid in (getattr(layer, f"{kind}activation", None) for kind in ("", "recurrent_")):
            raise ValueError(
                f"its weights were trained when hard_sigmoid had a slope of 1/5, and in layer {layer.name!r} it has"
                " 1/6. Use 'keras2_hard_sigmoid' there"
            )
        if conventions.backend == "theano" and isinstance(layer, Windowed):
            theano, other = padding.by_backend(target_of(layer).kind, layer.get_config()) or ({}, {})
            if theano != other:
                raise ValueError(
                    f"it is from Theano, whose 'same' padding is not that of layer {layer.name!r}. Give it {theano}"
                )
