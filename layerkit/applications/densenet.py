"""DenseNet (Huang et al., 2017)."""

from collections.abc import Callable

from layerkit.applications.assembly import Request, in_folder, with_usual_arguments
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.blocks.classic import DENSENET_DEPTHS, dense_layer, dense_transition
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_z_scores as preprocess_input
from layerkit.models import Model

__all__ = ["DenseNet121", "DenseNet169", "DenseNet201", "preprocess_input", "decode_predictions"]

_LAYER = ("0_bn", "0_relu", "1_conv", "1_bn", "1_relu", "2_conv", "concat")


def _of_depth(depth: int, features: int) -> Callable[..., Model]:
    def build(request: Request, name: str) -> Model:
        net, images = Builder(norm_arguments={"epsilon": 1.001e-5}), request.images()
        x = net.unit(net.pad(images, None, 3), ("conv1_conv", "conv1_bn", "conv1_relu"), 64, 7, 2, padding="valid")
        x = net.max_pool(net.pad(x, None, 1), "pool1", 3)
        for stage, count in enumerate(DENSENET_DEPTHS[depth]):
            if stage:
                x = dense_transition(net.inside(f"pool{stage + 1}_"), x, ("bn", "relu", "conv", "pool"))
            for index in range(count):
                x = dense_layer(net.inside(f"conv{stage + 2}_block{index + 1}_"), x, _LAYER, 32)
        x = request.usual_end(net, net.activate(net.norm(x, "bn"), "relu"))
        return request.model(images, x, name, in_folder("densenet", f"densenet{depth}"))

    summary = f"DenseNet of {depth} layers, for 224 pixels. Give it `densenet.preprocess_input` of pictures."
    return with_usual_arguments(f"DenseNet{depth}", f"densenet{depth}", features, summary, build)


DenseNet121, DenseNet169, DenseNet201 = _of_depth(121, 1024), _of_depth(169, 1664), _of_depth(201, 1920)
