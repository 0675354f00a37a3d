"""What Keras's applications share: their arguments, input, classifier and published weights."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from layerkit import activations, layers, utils
from layerkit._common import checks, nest
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.applications.blocks.builder import Builder, Name
from layerkit.applications.images import checked_shape
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

Function = TypeVar("Function", bound=Callable[..., Model])

SERVER = "https://storage.googleapis.com/"
FOLDER = "tensorflow/keras-applications/"
ARGUMENTS = {
    "include_top": "Whether to end in the classifier. Without it the model gives its last map of features.",
    "weights": '"imagenet" to download Keras\'s, None for random ones, or the path of a weights file.',
    "input_tensor": "A symbolic tensor to build on, in place of a new `Input`.",
    "input_shape": "`(height, width, channels)`. By default the usual size, or without the top any size.",
    "pooling": 'Without the top, "avg" or "max" makes one vector of the map.',
    "classes": "With the top, the number of outputs. ImageNet's weights have 1,000.",
    "classifier_activation": "The classifier's activation. None gives logits.",
    "include_preprocessing": "Whether the model scales pixels from 0 to 255 itself.",
    "alpha": "A factor of each layer's number of filters.",
    "name": "The model's name.",
}
_EXAMPLE = """

    Examples:
        >>> from layerkit import applications
        >>> applications.{title}(weights=None, include_top=False, pooling="avg").output_shape
        (None, {features})
    """


def application(title: str, features: int, summary: str) -> Callable[[Function], Function]:
    """A decorator that gives a network's function its name and its help. `features` is the width of its last map."""

    def describe(function: Function) -> Function:
        function.__name__ = function.__qualname__ = title
        function.__module__ = "layerkit.applications"
        function.__doc__ = summary + _EXAMPLE.format(title=title, features=features)
        return shares_arguments(ARGUMENTS)(function)

    return describe


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments that every application takes."""

    include_top: bool
    weights: Any
    input_tensor: KerasTensor | None
    input_shape: Sequence[int | None] | None
    pooling: str | None
    classes: int
    classifier_activation: Any

    def __post_init__(self) -> None:
        if not (self.weights is None or self.wants_imagenet or _is_file(self.weights)):
            raise ValueError(f"Expected weights to be None, 'imagenet' or a file that exists, got {self.weights!r}")
        if self.pooling is not None and not self.include_top:
            check_choice("pooling", self.pooling, ("avg", "max"))
        if self.include_top and checks.integer("classes", self.classes) != 1000 and self.wants_imagenet:
            raise ValueError(
                f"ImageNet's weights have 1000 classes, got classes={self.classes}. For other classes, pass"
                " include_top=False and add a Dense layer"
            )
        is_usual = activations.get(self.classifier_activation) in (activations.softmax, activations.linear)
        if self.include_top and self.wants_imagenet and not is_usual:
            raise ValueError(
                f"ImageNet's weights need classifier_activation 'softmax' or None, got {self.classifier_activation!r}"
            )
        if not (self.input_tensor is None or isinstance(self.input_tensor, KerasTensor)):
            raise ValueError(f"Expected input_tensor to be symbolic, as from Input, got {type(self.input_tensor)}")

    @property
    def wants_imagenet(self) -> bool:
        return isinstance(self.weights, str) and self.weights == "imagenet"

    def images(self, size: int | None = 224, least: int = 32) -> KerasTensor:
        """The tensor to build on. `size` is the default with the top."""
        given = self.input_shape if self.input_tensor is None else self.input_tensor.shape[1:]
        default, channels = [size if self.include_top else None] * 2, 3 if self.wants_imagenet else None
        shape = checked_shape(given, default, channels, least)
        if self.input_tensor is None:
            return layers.Input(shape)
        stated = checked_shape(self.input_shape or shape, default, channels, least)
        if any(None not in pair and pair[0] != pair[1] for pair in zip(shape, stated, strict=True)):
            raise ValueError(f"The input_shape {self.input_shape} differs from input_tensor's, {shape}")
        return self.input_tensor

    def pooled(self, net: Builder, x: KerasTensor, is_named: bool = True) -> KerasTensor:
        """The end of a model that has no top."""
        return net.global_pool(x, f"{self.pooling}_pool" if is_named else None, self.pooling) if self.pooling else x

    def classifier(self, net: Builder, x: KerasTensor, name: Name = "predictions", **options: Any) -> KerasTensor:
        return net.dense(x, name, self.classes, activation=self.classifier_activation, **options)

    def usual_end(self, net: Builder, x: KerasTensor, is_named: bool = True) -> KerasTensor:
        return (
            self.classifier(net, net.global_pool(x, "avg_pool")) if self.include_top else self.pooled(net, x, is_named)
        )

    def model(
        self, images: KerasTensor, outputs: KerasTensor, name: str, published: str, bare: str = "_notop"
    ) -> Model:
        """The model, with its weights. ImageNet's are in `published` + ".h5", or without the top + `bare` + ".h5"."""
        inputs = nest.flatten(utils.get_source_inputs(images))
        model = Model(inputs[0] if len(inputs) == 1 else inputs, outputs, name=name)
        if self.wants_imagenet:
            file = _download(f"{published}{'' if self.include_top else bare}.h5")
            # The oldest files do not say what wrote them. The release matters only for Keras 1's.
            model.load_weights(file, source_backend="tensorflow", source_version="1.2.2")
        elif self.weights is not None:
            model.load_weights(self.weights, source_version="1.2.2")  # these networks came after Keras 1's changes
        return model


def _is_file(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and os.path.exists(path)


def _download(path: str) -> str:
    name = path.rpartition("/")[2]
    lines = Path(__file__).with_name("checksums.txt").read_text("utf-8").splitlines()
    checksum = dict(line.split() for line in lines if not line.startswith("#")).get(name)
    return utils.get_file(name, SERVER + path, file_hash=checksum, cache_subdir="models")


def in_folder(folder: str, network: str) -> str:
    """Where most networks' weights are published."""
    return f"{FOLDER}{folder}/{network}_weights_tf_dim_ordering_tf_kernels"


def with_usual_arguments(
    title: str, default_name: str, features: int, summary: str, build: Callable[[Request, str], Model]
) -> Callable[..., Model]:
    @application(title, features, summary)
    def network(
        include_top: bool = True,
        weights: Any = "imagenet",
        input_tensor: KerasTensor | None = None,
        input_shape: Sequence[int | None] | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Any = "softmax",
        name: str = default_name,
    ) -> Model:
        return build(
            Request(include_top, weights, input_tensor, input_shape, pooling, classes, classifier_activation), name
        )

    return network
