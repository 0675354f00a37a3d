"""Our datasets as TensorFlow's, for a program that has imported it and calls its functions on them."""

import abc
import sys
from collections.abc import Callable, Iterable
from typing import Any

from layerkit._common import nest
from layerkit.autodiff.symbolic import KerasTensor


def dataset_class() -> Any:
    """The real `tf.data.Dataset`, or None."""
    found = getattr(getattr(sys.modules.get("tensorflow"), "data", None), "Dataset", None)
    return found if isinstance(found, abc.ABCMeta) else None


def specs(samples: list[Any], is_batched: bool) -> Any:
    """The types and shapes of elements. A size that differs between the samples is None, as is a batch's."""
    if not samples:
        raise ValueError("The dataset is empty, so its elements have no shapes")

    def spec(*arrays: Any) -> Any:
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(a.shape for a in arrays), strict=True)]
        shape[:1] = [None] if is_batched and shape else shape[:1]
        dtype = "string" if arrays[0].dtype.hasobject else arrays[0].dtype.name
        return (sys.modules["tensorflow"].TensorSpec if dataset_class() else KerasTensor)(tuple(shape), dtype)

    return nest.pack_like(samples[0], map(spec, *map(nest.flatten, samples)))


def twin(iterate: Callable[[], Iterable[Any]], element_spec: Any, length: int) -> Any:
    structures = sys.modules["tensorflow"].nest  # it tells an OrderedDict from a dict

    def packed() -> Iterable[Any]:
        return (structures.pack_sequence_as(element_spec, nest.flatten(element)) for element in iterate())

    dataset = dataset_class().from_generator(packed, output_signature=element_spec)
    return (
        dataset.apply(sys.modules["tensorflow"].data.experimental.assert_cardinality(length))
        if length >= -1
        else dataset
    )
