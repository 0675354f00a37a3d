"""Bounding boxes: their formats, moving them, and comparing them. `utils.bounding_boxes` has the public names."""

import math
from collections.abc import Callable
from typing import Any

from layerkit import ops
from layerkit._common import settings
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.autodiff.tensor import Tensor

FORMATS = ("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw", "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh")
_ARGUMENTS = {
    "boxes": "`(..., 4)`.",
    "boxes1": "`(boxes, 4)`, or a batch of that.",
    "boxes2": "Likewise.",
    "anchors": "The boxes that the differences start from, `(..., 4)`.",
    "bounding_box_format": "The boxes' format, as in `convert_format`.",
    "anchor_format": "The anchors' format, as in `convert_format`.",
    "box_format": "That of the boxes.",
    "variance": "Four numbers that divide the differences.",
    "height": "The image's height, which relative formats need.",
    "width": "Its width.",
    "image_shape": "`(height, width, channels)`, which relative formats need.",
}


def checked_format(argument: str, name: Any) -> str:
    return check_choice(argument, name.lower() if isinstance(name, str) else name, FORMATS)


def _halves(boxes: Any) -> tuple[Any, Any]:
    return boxes[..., :2], boxes[..., 2:]


def _joined(first: Any, second: Any) -> Tensor:
    return ops.concatenate([first, second], -1)


def _point(x: Any, y: Any, dtype: str) -> Tensor:
    """`(..., 2)`, from numbers or from tensors that broadcast against one coordinate `(..., 1)` of the boxes."""
    x, y = ops.convert_to_tensor(x, dtype), ops.convert_to_tensor(y, dtype)
    return x * ops.convert_to_tensor([1, 0], dtype) + y * ops.convert_to_tensor([0, 1], dtype)


@shares_arguments(_ARGUMENTS)
def convert_format(
    boxes: Any, source: str, target: str, height: Any = None, width: Any = None, dtype: str = "float32"
) -> Any:
    """The same boxes, written another way.

    Args:
        boxes: `(..., 4)`, or a dict with that under "boxes".
        source: Two corners, "xyxy" or "yxyx"; a corner and the size, "xywh"; or "center_xywh" or "center_yxhw". With
            "rel_" before any but the last, the numbers are shares of the image.
        target: Likewise.
        dtype: That of the result.

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.convert_format([[2, 1, 6, 3]], "xyxy", "rel_xywh", height=4, width=8).tolist()
        [[0.25, 0.25, 0.5, 0.5]]
    """
    if isinstance(boxes, dict):
        return boxes | {"boxes": convert_format(boxes["boxes"], source, target, height, width, dtype)}
    source, target = checked_format("source", source), checked_format("target", target)
    if (boxes := ops.convert_to_tensor(boxes, dtype)).shape[-1:] != (4,):
        raise ValueError(f"boxes must have 4 numbers along the last axis, got shape {boxes.shape}")
    if source == target:
        return boxes
    first, second = (ops.flip(half, -1) if source.endswith(("yxyx", "hw")) else half for half in _halves(boxes))
    if source.endswith(("wh", "hw")):
        first, second = (first - second / 2, first + second / 2) if "center" in source else (first, first + second)
    if ("rel" in source) != ("rel" in target):
        if height is None or width is None:
            raise ValueError(f"going from {source!r} to {target!r} needs the image's height and width, got None")
        size = _point(width, height, dtype)
        first, second = (half * size if "rel" in source else half / size for half in (first, second))
    if target.endswith(("wh", "hw")):
        first, second = (first + second) / 2 if "center" in target else first, second - first
    return _joined(*(ops.flip(half, -1) if target.endswith(("yxyx", "hw")) else half for half in (first, second)))


def _as_corners(boxes: Any, name: str, height: Any, width: Any) -> Tensor:
    boxes = ops.convert_to_tensor(boxes)
    return convert_format(boxes, name, "xyxy", height, width, boxes.dtype if "float" in boxes.dtype else "float32")


def _through_corners(boxes: Any, name: str, height: Any, width: Any, move: Callable[[Tensor], Tensor]) -> Tensor:
    corners = _as_corners(boxes, name, height, width)
    return convert_format(move(corners), "xyxy", name, height, width, corners.dtype)


def has_area(corners: Tensor) -> Tensor:
    return (corners[..., 2] > corners[..., 0]) & (corners[..., 3] > corners[..., 1])


def labels_where(is_kept: Tensor, labels: Any) -> Tensor:
    """The labels of boxes, with -1 for those that are not kept."""
    labels = ops.convert_to_tensor(labels)
    shape = labels.shape if labels.size == is_kept.size else (*is_kept.shape, 1)
    is_signed = not labels.dtype.startswith(("uint", "bool"))
    return ops.where(ops.reshape(is_kept, shape), labels if is_signed else ops.cast(labels, "int32"), -1)


def inside(corners: Tensor, height: Any, width: Any) -> Tensor:
    size = _point(width, height, corners.dtype)
    return ops.clip(corners, 0, _joined(size, size))


@shares_arguments(_ARGUMENTS)
def clip_to_image_size(
    bounding_boxes: dict[str, Any], height: Any = None, width: Any = None, bounding_box_format: str = "xyxy"
) -> dict[str, Any]:
    """Cuts off what is outside the image. A box of which nothing is left gets the label -1.

    Args:
        bounding_boxes: A dict of "boxes" `(..., 4)` and, if there are any, "labels".
        height: The image's height, which formats in pixels need.

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> found = bounding_boxes.clip_to_image_size({"boxes": [[2, 2, 9, 9], [5, 5, 9, 9]], "labels": [7, 8]}, 4, 4)
        >>> found["boxes"][0].tolist(), found["labels"].tolist()
        ([2.0, 2.0, 4.0, 4.0], [7, -1])
    """
    if "rel" in checked_format("bounding_box_format", bounding_box_format):
        height = width = 1
    elif height is None or width is None:
        raise ValueError(f"clipping boxes in {bounding_box_format!r} needs the image's height and width, got None")
    corners = inside(_as_corners(bounding_boxes["boxes"], bounding_box_format, height, width), height, width)
    result = bounding_boxes | {
        "boxes": convert_format(corners, "xyxy", bounding_box_format, height, width, corners.dtype)
    }
    if result.get("labels") is not None:
        result["labels"] = labels_where(has_area(corners), result["labels"])
    return result


def _shifted(corners: Tensor, down: Any, across: Any) -> Tensor:
    shift = _point(across, down, corners.dtype)
    return corners + _joined(shift, shift)


@shares_arguments(_ARGUMENTS)
def pad(
    boxes: Any, top: Any, left: Any, height: Any = None, width: Any = None, bounding_box_format: str = "xyxy"
) -> Tensor:
    """Where the boxes are once the image has a border.

    Args:
        top: The rows added above.
        left: The columns added on the left.
        height: The new height. Boxes in pixels do not depend on it.
        width: The new width.
        bounding_box_format: Any format in pixels.

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.pad([[0, 0, 2, 2]], top=1, left=3).tolist()
        [[3.0, 1.0, 5.0, 3.0]]
    """
    return _through_corners(boxes, bounding_box_format, None, None, lambda corners: _shifted(corners, top, left))


@shares_arguments(_ARGUMENTS)
def crop(boxes: Any, top: Any, left: Any, height: Any, width: Any, bounding_box_format: str = "xyxy") -> Tensor:
    """Where the boxes are in a window of the image.

    Args:
        top: The window's first row.
        left: Its first column.
        height: Its height.
        bounding_box_format: Any format in pixels.

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.crop([[2, 2, 9, 9]], top=1, left=2, height=4, width=4).tolist()
        [[0.0, 1.0, 4.0, 4.0]]
    """

    def move(corners: Tensor) -> Tensor:
        return inside(_shifted(corners, ops.negative(top), ops.negative(left)), height, width)

    return _through_corners(boxes, bounding_box_format, None, None, move)


def around(corners: Tensor, move: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]) -> Tensor:
    """The upright boxes around moved ones. `move` maps the `x` and the `y` of the four corners, `(..., 4)` each."""
    x, y = move(ops.take(corners, [0, 2, 2, 0], -1), ops.take(corners, [1, 1, 3, 3], -1))
    return ops.stack([ops.min(x, -1), ops.min(y, -1), ops.max(x, -1), ops.max(y, -1)], -1)


@shares_arguments(_ARGUMENTS)
def affine_transform(
    boxes: Any,
    angle: Any,
    translate_x: Any,
    translate_y: Any,
    scale: Any,
    shear_x: Any,
    shear_y: Any,
    height: Any,
    width: Any,
    center_x: Any = None,
    center_y: Any = None,
    bounding_box_format: str = "xyxy",
) -> Tensor:
    """The upright boxes around ones that are moved, turned, sheared and scaled. Each image has its own settings.

    Args:
        boxes: `(batch, boxes, 4)`.
        angle: Degrees anticlockwise.
        translate_x: A move to the right, as a share of `width - 1`.
        translate_y: A move down, as a share of `height - 1`.
        scale: The enlargement.
        shear_x: Degrees of shear along the rows.
        shear_y: Degrees of shear along the columns.
        height: The image's height.
        center_x: The point that stays, as a share of `width - 1`. None is the middle.
        center_y: Likewise.

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.affine_transform([[[3, 3, 5, 5]]], [0], [0], [0], [2], [0], [0], 9, 9).tolist()
        [[[2.0, 2.0, 6.0, 6.0]]]
    """

    def move(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        def each(value: Any) -> Tensor:
            return ops.reshape(ops.convert_to_tensor(0.5 if value is None else value, x.dtype), (-1, 1, 1))

        turn, slant_x, slant_y = (each(degrees) * (math.pi / 180) for degrees in (angle, shear_x, shear_y))
        across, down = each(center_x) * (each(width) - 1), each(center_y) * (each(height) - 1)
        x = x - across + each(translate_x) * (each(width) - 1)
        y = y - down + each(translate_y) * (each(height) - 1)
        x, y = x * ops.cos(turn) + y * ops.sin(turn), y * ops.cos(turn) - x * ops.sin(turn)
        y = y + x * ops.tan(slant_y)
        return across + each(scale) * (x + y * ops.tan(slant_x)), down + each(scale) * y

    return _through_corners(boxes, bounding_box_format, height, width, lambda corners: around(corners, move))


def _size(image_shape: Any) -> tuple[Any, Any]:
    return (None, None) if image_shape is None else (image_shape[0], image_shape[1])


def _spread(variance: Any) -> Any:
    if variance is not None and (variance := ops.convert_to_tensor(variance, "float32")).shape[-1:] != (4,):
        raise ValueError(f"variance must be 4 numbers, got shape {variance.shape}")
    return 1.0 if variance is None else variance


@shares_arguments(_ARGUMENTS)
def encode_box_to_deltas(
    anchors: Any,
    boxes: Any,
    anchor_format: str,
    box_format: str,
    encoding_format: str = "center_yxhw",
    variance: Any = None,
    image_shape: Any = None,
) -> Tensor:
    """A detector's targets: each centre's offset in units of its anchor's size, and the logarithm of the sizes' ratio.

    Args:
        encoding_format: The order of the result: "center_yxhw" or "center_xywh".

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.encode_box_to_deltas([[0, 0, 4, 4]], [[2, 0, 6, 4]], "xyxy", "xyxy").tolist()
        [[0.0, 0.5, 0.0, 0.0]]
    """
    check_choice("encoding_format", encoding_format, ("center_xywh", "center_yxhw"))
    start, unit = _halves(convert_format(anchors, anchor_format, encoding_format, *_size(image_shape)))
    centre, size = _halves(convert_format(boxes, box_format, encoding_format, *_size(image_shape)))
    unit, size = (ops.maximum(each, settings.epsilon()) for each in (unit, size))
    return _joined((centre - start) / unit, ops.log(size / unit)) / _spread(variance)


@shares_arguments(_ARGUMENTS)
def decode_deltas_to_boxes(
    anchors: Any,
    boxes_delta: Any,
    anchor_format: str,
    box_format: str,
    encoded_format: str = "center_yxhw",
    variance: Any = None,
    image_shape: Any = None,
) -> Any:
    """The inverse of `encode_box_to_deltas`.

    Args:
        boxes_delta: The differences. It and `anchors` may be dicts with the same keys, one for each level.
        encoded_format: Their order: "center_yxhw" or "center_xywh".

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.decode_deltas_to_boxes([[0, 0, 4, 4]], [[0, 0.5, 0, 0]], "xyxy", "xyxy").tolist()
        [[2.0, 0.0, 6.0, 4.0]]
    """
    check_choice("encoded_format", encoded_format, ("center_xywh", "center_yxhw"))
    if isinstance(anchors, dict):
        rest = anchor_format, box_format, encoded_format, variance, image_shape
        return {level: decode_deltas_to_boxes(anchors[level], boxes_delta[level], *rest) for level in anchors}
    start, unit = _halves(convert_format(anchors, anchor_format, encoded_format, *_size(image_shape)))
    offset, growth = _halves(ops.convert_to_tensor(boxes_delta, "float32") * _spread(variance))
    boxes = _joined(start + offset * unit, ops.exp(growth) * unit)
    return convert_format(boxes, encoded_format, box_format, *_size(image_shape))


def _overlap(one: Tensor, other: Tensor) -> Tensor:
    def area(start: Tensor, end: Tensor) -> Tensor:
        sides = ops.maximum(end - start, 0)
        return sides[..., 0] * sides[..., 1]

    both = area(ops.maximum(one[..., :2], other[..., :2]), ops.minimum(one[..., 2:], other[..., 2:]))
    return ops.divide_no_nan(both, area(*_halves(one)) + area(*_halves(other)) - both)


@shares_arguments(_ARGUMENTS)
def compute_iou(
    boxes1: Any,
    boxes2: Any,
    bounding_box_format: str,
    use_masking: bool = False,
    mask_val: float = -1,
    image_shape: Any = None,
) -> Tensor:
    """The intersection over the union of each of `boxes1` with each of `boxes2`.

    Args:
        use_masking: Whether a box whose corners are all negative is padding.
        mask_val: The result for such a box.

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.compute_iou([[0, 0, 2, 2]], [[0, 0, 2, 4], [5, 5, 6, 6]], "xyxy").tolist()
        [[0.5, 0.0]]
    """
    one, other = (_as_corners(each, bounding_box_format, *_size(image_shape)) for each in (boxes1, boxes2))
    if not {one.ndim, other.ndim} <= {2, 3}:
        raise ValueError(f"compute_iou expects boxes with 2 or 3 axes, got shapes {one.shape} and {other.shape}")
    one, other = ops.expand_dims(one, -2), ops.expand_dims(other, -3)
    overlap = _overlap(one, other)
    return ops.where((ops.max(one, -1) < 0) | (ops.max(other, -1) < 0), mask_val, overlap) if use_masking else overlap


@shares_arguments(_ARGUMENTS)
def compute_ciou(boxes1: Any, boxes2: Any, bounding_box_format: str, image_shape: Any = None) -> Tensor:
    """The complete IoU (Zheng and others, 2020) of each pair: less for distant centres and unlike shapes.

    Examples:
        >>> from layerkit.utils import bounding_boxes
        >>> bounding_boxes.compute_ciou([[0, 0, 1, 1]], [[1, 1, 2, 2]], "xyxy").tolist()
        [-0.25]
    """
    one, other = (_as_corners(each, bounding_box_format, *_size(image_shape)) for each in (boxes1, boxes2))
    (start, end), (other_start, other_end), overlap = _halves(one), _halves(other), _overlap(one, other)
    distance = ops.sum(ops.square((start + end - other_start - other_end) / 2), -1)
    diagonal = ops.sum(ops.square(ops.maximum(end, other_end) - ops.minimum(start, other_start)), -1)
    sizes = end - start, other_end - other_start
    angles = [ops.arctan(size[..., 0] / (size[..., 1] + settings.epsilon())) for size in sizes]
    unlikeness = ops.square((angles[0] - angles[1]) * (2 / math.pi))
    weight = ops.divide_no_nan(unlikeness, 1 - overlap + unlikeness)
    return overlap - ops.divide_no_nan(distance, diagonal) - weight * unlikeness
