"""VGG (Simonyan and Zisserman, 2014)."""

from collections.abc import Callable

from layerkit import layers
from layerkit.applications.assembly import Request, in_folder, with_usual_arguments
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.blocks.classic import vgg_stages
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_centred_bgr as preprocess_input
from layerkit.models import Model

__all__ = ["VGG16", "preprocess_input", "decode_predictions"]


def of_depth(depth: int) -> Callable[..., Model]:
    def build(request: Request, name: str) -> Model:
        net, images = Builder(use_bias=True), request.images()
        size, x = net.size(images), images
        if request.include_top and (None in size or (request.wants_imagenet and {n // 32 for n in size} != {7})):
            expected = "224 by 224" if request.wants_imagenet else "known"
            raise ValueError(f"With include_top=True, VGG needs an input_shape whose size is {expected}, got {size}")
        for number, stage in enumerate(vgg_stages(depth), 1):
            for index, filters in enumerate(stage, 1):
                x = net.conv(x, f"block{number}_conv{index}", filters, 3, activation="relu")
            x = net.max_pool(x, f"block{number}_pool", 2)
        if request.include_top:
            x = net.dense(layers.Flatten(name="flatten")(x), "fc1", 4096, activation="relu")
            x = request.classifier(net, net.dense(x, "fc2", 4096, activation="relu"))
        else:
            x = request.pooled(net, x, is_named=False)
        return request.model(images, x, name, in_folder(f"vgg{depth}", f"vgg{depth}"))

    summary = f"VGG with {depth} layers of weights, for 224 pixels. Give it `vgg{depth}.preprocess_input` of pictures."
    return with_usual_arguments(f"VGG{depth}", f"vgg{depth}", 512, summary, build)


VGG16 = of_depth(16)
