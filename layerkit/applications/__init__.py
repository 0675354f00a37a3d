"""Pretrained networks: timm's checkpoints through `from_pretrained`, and Keras's applications."""

from layerkit.applications import (
    convnext,
    densenet,
    efficientnet,
    efficientnet_v2,
    imagenet_utils,
    inception_resnet_v2,
    inception_v3,
    mobilenet,
    mobilenet_v2,
    mobilenet_v3,
    resnet,
    resnet50,
    resnet_v2,
    vgg16,
    vgg19,
    xception,
)
from layerkit.applications.checkpoints.loading import from_pretrained
from layerkit.applications.convnext import ConvNeXtBase, ConvNeXtLarge, ConvNeXtSmall, ConvNeXtTiny, ConvNeXtXLarge
from layerkit.applications.densenet import DenseNet121, DenseNet169, DenseNet201
from layerkit.applications.efficientnet import (
    EfficientNetB0,
    EfficientNetB1,
    EfficientNetB2,
    EfficientNetB3,
    EfficientNetB4,
    EfficientNetB5,
    EfficientNetB6,
    EfficientNetB7,
)
from layerkit.applications.efficientnet_v2 import (
    EfficientNetV2B0,
    EfficientNetV2B1,
    EfficientNetV2B2,
    EfficientNetV2B3,
    EfficientNetV2L,
    EfficientNetV2M,
    EfficientNetV2S,
)
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.inception_resnet_v2 import InceptionResNetV2
from layerkit.applications.inception_v3 import InceptionV3
from layerkit.applications.mobilenet import MobileNet
from layerkit.applications.mobilenet_v2 import MobileNetV2
from layerkit.applications.mobilenet_v3 import MobileNetV3Large, MobileNetV3Small
from layerkit.applications.resnet import ResNet50, ResNet101, ResNet152
from layerkit.applications.resnet_v2 import ResNet50V2, ResNet101V2, ResNet152V2
from layerkit.applications.vgg16 import VGG16
from layerkit.applications.vgg19 import VGG19
from layerkit.applications.xception import Xception

__all__ = [
    "from_pretrained", "decode_predictions", "ConvNeXtTiny", "ConvNeXtSmall", "ConvNeXtBase", "ConvNeXtLarge",
    "ConvNeXtXLarge", "DenseNet121", "DenseNet169", "DenseNet201", "EfficientNetB0", "EfficientNetB1", "EfficientNetB2",
    "EfficientNetB3", "EfficientNetB4", "EfficientNetB5", "EfficientNetB6", "EfficientNetB7", "EfficientNetV2B0",
    "EfficientNetV2B1", "EfficientNetV2B2", "EfficientNetV2B3", "EfficientNetV2S", "EfficientNetV2M", "EfficientNetV2L",
    "InceptionResNetV2", "InceptionV3", "MobileNet", "MobileNetV2", "MobileNetV3Small", "MobileNetV3Large", "ResNet50",
    "ResNet101", "ResNet152", "ResNet50V2", "ResNet101V2", "ResNet152V2", "VGG16", "VGG19", "Xception", "convnext",
    "densenet", "efficientnet", "efficientnet_v2", "imagenet_utils", "inception_resnet_v2", "inception_v3", "mobilenet",
    "mobilenet_v2", "mobilenet_v3", "resnet", "resnet50", "resnet_v2", "vgg16", "vgg19", "xception",
]  # fmt: skip
