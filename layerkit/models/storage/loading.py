"""Loads a file's weights into a model."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from layerkit import activations
from layerkit._common import transaction
from layerkit._common.names import check_choice
from layerkit.backend.geometry import standardize_padding
from layerkit.formats.contents import Contents
from layerkit.formats.old import padding
from layerkit.formats.old.arrays import Conventions, has_flipped_kernel
from layerkit.formats.old.provenance import BACKENDS, Provenance, likely_backend
from layerkit.layers.base.spatial import Windowed
from layerkit.models.storage import pairing
from layerkit.models.storage.assignment import Mismatch, Placed, assign, target_of


class LoadReport(NamedTuple):
    """What `load_weights` did, by layer name."""

    loaded: list[str]
    skipped: dict[str, str]  # the model's layers that kept their weights, and why
    unused: list[str]  # the file's layers that went nowhere


def load(
    model: Any,
    contents: Contents,
    source_backend: str | None = None,
    by_name: bool = False,
    skip_mismatch: bool = False,
    is_own_file: bool = False,
) -> tuple[LoadReport, list[Placed]]:
    """Changes the weights, in the caller's transaction if any. `is_own_file`: the model's config came from it too."""
    source: Provenance | None = model._provenance
    is_from_config = source is not None and (
        is_own_file or max(source.writer.generation, contents.writer.generation) < 3
    )
    source = source if is_from_config else None
    conventions = _conventions(contents, source, source_backend)
    paired = pairing.pair(model, contents, conventions, source.layer_order if source else {}, by_name)
    report = LoadReport([], {layer.name: "the file has no weights for it" for layer in paired.missing}, paired.unused)
    if not (by_name or skip_mismatch):
        _refuse_leftovers(paired)
    placed: list[Placed] = []
    for layer, parts in paired.found:
        try:
            with transaction.Transaction():
                for part in parts:
                    assign(part)
        except Mismatch as error:
            if not skip_mismatch:
                raise
            report.skipped[layer.name] = str(error)
        else:
            report.loaded.append(layer.name)
            placed += parts
    if not report.loaded and (model.weights or report.unused):
        raise ValueError(f"none of its layers matches the model's. {_leftovers(report)}")
    if source is not None:
        _follow_backend(model, source, conventions.backend)
    notes = [] if source else _hand_built_notes(model, conventions)
    if source_backend is None:
        notes += _assumptions(contents, source, placed, conventions)
    if report.skipped or report.unused:
        notes.append(f"Loaded {len(report.loaded)} of the model's layers. {_leftovers(report)}".strip())
    for note in notes:
        warnings.warn(note, stacklevel=4)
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


def _conventions(contents: Contents, source: Provenance | None, source_backend: str | None) -> Conventions:
    writer = contents.writer
    if source_backend is not None:
        backend = check_choice("source_backend", source_backend, BACKENDS)
    elif source is not None and (source.is_backend_given or writer.backend is None):
        backend = source.backend
    else:
        backend = likely_backend(writer)
    release = (0, 3, 3) if writer.generation == 0 else writer.release or (source and source.normalization_release)
    return Conventions(writer.generation, backend, release or None)


def _assumptions(
    contents: Contents, source: Provenance | None, placed: Sequence[Placed], conventions: Conventions
) -> list[str]:
    """What the file left open, where it makes a difference."""
    notes, targets = [], [target_of(each.layer) for each in placed]
    is_told = contents.writer.is_backend_recorded or (source is not None and source.is_backend_given)
    matters = any(map(has_flipped_kernel, targets)) or (source is not None and source.paddings)
    if conventions.generation < 3 and matters and not is_told:
        evidence = "going by the weights' names" if contents.writer.backend else "the default at the time"
        notes.append(
            f"The file does not say which backend wrote it, and convolution differs between them. Assuming"
            f" {conventions.backend}, {evidence}; pass source_backend='theano' or 'tensorflow' to choose."
        )
    if conventions.generation == 1 and not conventions.release and any(t.kind == "BatchNormalization" for t in targets):
        notes.append(
            "The file does not say which Keras 1 wrote it. Assuming 1.0.8 or later, whose batch normalisation saved"
            " variances. For an earlier one, make the model with model_from_json."
        )
    return notes


def _follow_backend(model: Any, source: Provenance, backend: str) -> None:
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


def _hand_built_notes(model: Any, conventions: Conventions) -> list[str]:
    """Weights can be converted, but a model written in code means what it says today."""
    notes = []
    for layer in model._flatten_layers() if conventions.generation < 3 else ():
        if activations.hard_sigmoid in (getattr(layer, f"{kind}activation", None) for kind in ("", "recurrent_")):
            notes.append(
                f"These weights were trained when hard_sigmoid had a slope of 1/5, and in layer {layer.name!r} it has"
                " 1/6. Use 'keras2_hard_sigmoid' there."
            )
        if conventions.backend == "theano" and isinstance(layer, Windowed):
            theano, other = padding.by_backend(target_of(layer).kind, vars(layer)) or ({}, {})
            if theano != other:
                notes.append(f"Theano's 'same' padding is not that of layer {layer.name!r}. Give it {theano}.")
    return notes
