"""`from_pretrained`."""

import os
from collections.abc import Sequence
from typing import Any

from layerkit import layers
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.settings import image_data_format
from layerkit.applications.checkpoints import files
from layerkit.applications.checkpoints.convnets import VGG, ConvNeXt, DenseNet
from layerkit.applications.checkpoints.family import Family
from layerkit.applications.checkpoints.mobiles import EfficientNet, MobileNetV3
from layerkit.applications.checkpoints.resnets import ResNet
from layerkit.applications.checkpoints.tensors import Tensors
from layerkit.applications.checkpoints.transformers import VisionTransformer
from layerkit.applications.images import checked_shape
from layerkit.models import Model

_FAMILIES: tuple[type[Family], ...] = (ResNet, MobileNetV3, EfficientNet, ConvNeXt, DenseNet, VGG, VisionTransformer)


def network_named(architecture: str) -> Family:
    for family in _FAMILIES:
        if network := family.named(architecture):
            return network
    raise ValueError(
        f"Unknown architecture {architecture!r}. from_pretrained builds timm's ResNet (with ResNeXt), MobileNet V1 to"
        " V3, EfficientNet, ConvNeXt, DenseNet, VGG and ViT; docs/pretrained.md lists their variants"
    )


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    include_top: bool = True,
    pooling: str | None = None,
    input_shape: Sequence[int | None] | None = None,
    classes: int | None = None,
    classifier_activation: Any = "softmax",
    name: str | None = None,
) -> Model:
    """A functional model from a timm checkpoint. It takes RGB pixels from 0 to 255, and normalises them itself.

    It needs the extra `pretrained`. The families are ResNet, MobileNet, EfficientNet, ConvNeXt, DenseNet, VGG and ViT.

    Args:
        name_or_folder: A folder with `config.json` and `model.safetensors`, or a name on Hugging Face:
            `owner/model@revision`, where the owner is by default "timm" and the revision "main".
        include_top: Whether to end in the classifier. Without it the model gives its last map, or a ViT its tokens.
        pooling: Without the top, "avg" or "max" makes one vector of those. A ViT also takes "token", for its first.
        input_shape: `(height, width, 3)`. By default the checkpoint's, or without the top any size, except for a ViT.
        classes: With the top, the number of outputs. Another number than the checkpoint's gives a new, untrained
            classifier, and 0 gives the vector that the classifier would take.
        classifier_activation: The classifier's activation. None gives logits.
        name: The model's name; by default the architecture's.

    Returns:
        The model, with layers named as timm's modules are. Its `license` is that of the checkpoint's card, its
        `class_names` the checkpoint's own or None, and its `pretrained_cfg` says how the pictures were prepared.

    Raises:
        OSError: A file is absent, or is not in the cache and cannot be downloaded.
        ValueError: The architecture is unknown, a file is damaged, or a tensor is missing, unused or of a wrong shape.

    Examples:
        >>> from layerkit import applications
        >>> base = applications.from_pretrained("mobilenetv3_small_100.lamb_in1k", include_top=False, pooling="avg")
        >>> base(np.zeros((1, 96, 64, 3))).shape, base.license
        ((1, 576), 'apache-2.0')
    """
    if pooling is not None:
        check_choice("pooling", pooling, ("avg", "max", "token"))
    classes = None if classes is None else checks.integer("classes", classes, 0)
    source = files.locate(name_or_folder)
    config = files.read_config(source.file(files.CONFIG))
    network = network_named(config.architecture).overridden(config.arguments | {"trained_size": config.input_shape[:2]})
    shape = checked_shape(input_shape, network.default_size(include_top), config.input_shape[2])
    tensors = Tensors(source.file(files.WEIGHTS), config.architecture)
    classes = config.classes if classes is None else classes

    is_channels_first = image_data_format() == "channels_first"
    images = x = layers.Input(shape, name="images")
    if is_channels_first:
        x = layers.Permute((2, 3, 1), name="to_channels_last")(x)
    mean, variance = [255 * each for each in config.mean], [(255 * each) ** 2 for each in config.std]
    x = layers.Normalization(mean=mean, variance=variance, name="normalization")(x)
    try:
        net = network.builder(tensors)
        with tensors.supplied():
            x = network.features(net, x, tensors)
            if include_top:
                x = network.embed(net, x, tensors)
            if keeps_classifier := include_top and 0 < classes == config.classes:
                x = net.dense(x, network.classifier, classes, activation=classifier_activation)
    except (TypeError, KeyError, ZeroDivisionError) as error:
        if not config.arguments:
            raise
        raise ValueError(f"The 'model_args' of {source.name!r} are not supported: {config.arguments}") from error
    tensors.check_all_used([network.classifier] * (not keeps_classifier) + [*network.top_layers] * (not include_top))
    if include_top and classes and not keeps_classifier:
        x = net.dense(x, network.classifier, classes, activation=classifier_activation)
    elif not include_top and pooling:
        x = network.pool(net, x, pooling)
    if is_channels_first and len(x.shape) == 4:
        x = layers.Permute((3, 1, 2), name="to_channels_first")(x)

    model = Model(images, x, name=name or config.architecture)
    model.license, model.pretrained_cfg = files.read_license(source, config), config.pretrained_cfg
    model.class_names = config.class_names if keeps_classifier else None
    return model
