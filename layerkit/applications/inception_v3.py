"""Inception V3 (Szegedy et al., 2016)."""

from layerkit.applications.assembly import Request, in_folder, with_usual_arguments
from layerkit.applications.blocks.inception import HALVING, MAX, MEAN, branch, builder, module, stem
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_unit_range as preprocess_input
from layerkit.models import Model

__all__ = ["InceptionV3", "preprocess_input", "decode_predictions"]

_ROW, _COLUMN = (1, 7), (7, 1)
_SUMMARY = "Inception V3, for 299 pixels. Give it `inception_v3.preprocess_input` of pictures."


def _build(request: Request, name: str) -> Model:
    net, images = builder(), request.images(299, least=75)
    x = stem(net, images)
    for number, pooled in enumerate((32, 64, 64)):
        x = module(net, x, f"mixed{number}", [64], [48, (64, 5)], [64, (96, 3), (96, 3)], [MEAN, pooled])
    x = module(net, x, "mixed3", [(384, HALVING)], [64, (96, 3), (96, HALVING)], [MAX])
    for number, n in enumerate((128, 160, 160, 192), 4):
        twice = [n, (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)]
        x = module(net, x, f"mixed{number}", [192], [n, (n, _ROW), (192, _COLUMN)], twice, [MEAN, 192])
    x = module(net, x, "mixed8", [192, (320, HALVING)], [192, (192, _ROW), (192, _COLUMN), (192, HALVING)], [MAX])
    fork = [(384, (1, 3))], [(384, (3, 1))]
    for index in range(2):
        parts = [
            branch(net, x, [320]),
            module(net, branch(net, x, [384]), f"mixed9_{index}", *fork),
            module(net, branch(net, x, [448, (384, 3)]), None, *fork),
            branch(net, x, [MEAN, 192]),
        ]
        x = net.concatenate(parts, f"mixed{9 + index}")
    x = request.usual_end(net, x, is_named=False)
    return request.model(images, x, name, in_folder("inception_v3", "inception_v3"))


InceptionV3 = with_usual_arguments("InceptionV3", "inception_v3", 2048, _SUMMARY, _build)
