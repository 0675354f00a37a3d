"""Layers that give images, or their lists of boxes, a fixed size."""

from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.images import boxes
from layerkit.layers.preprocessing.images.base import Augmentation, Boxes, Drawn, ImageLayer, dense_boxes
from layerkit.layers.preprocessing.images.draws import Draws
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.image.resampling import INTERPOLATIONS

__all__ = ["Resizing", "CenterCrop", "RandomCrop", "MaxNumBoundingBoxes"]

Window = tuple[int, int, int, int]  # top, left, height and width


def _fitting_window(height: int, width: int, size: Any, is_around: bool = False) -> Window:
    """What `ops.image.resize` keeps of an image to give it the shape of `size`, or with `is_around` pads it to."""
    spare = height - max(width * size[0] // size[1], 1), width - max(height * size[1] // size[0], 1)
    rows, columns = (-2 * (max(-each, 0) // 2) if is_around else max(each, 0) for each in spare)
    return rows // 2, columns // 2, height - rows, width - columns


def _boxes_in_view(given: Boxes, window: Window, size: Any) -> Boxes:
    top, left, height, width = window
    corners = given["boxes"]
    scale = as_tensor([size[1] / width, size[0] / height] * 2, corners.dtype)
    return given | {"boxes": (corners - as_tensor([left, top] * 2, corners.dtype)) * scale}


class Resizing(ImageLayer):
    """Gives images another size. Integers stay integers.

    Args:
        height: That of the result.
        width: Likewise.
        interpolation: "bilinear", "nearest", "bicubic", "lanczos3" or "lanczos5". Masks always take the nearest pixel.
        crop_to_aspect_ratio: Whether to cut two sides off first, so that nothing is stretched.
        pad_to_aspect_ratio: Whether to add to two sides instead.
        fill_mode: Only "constant".
        fill_value: What is added. Masks get 0.
        antialias: Whether to smooth when shrinking.

    Shapes:
        One image, a batch or a dict of "images", to the same with this height and width.

    Examples:
        >>> row = np.array([0, 8]).reshape(1, 2, 1)
        >>> layers.Resizing(1, 4)(row)[0, :, 0].tolist()
        [0, 2, 6, 8]
    """

    _keeps_integers = _moves_pixels = True

    def __init__(
        self,
        height: int,
        width: int,
        interpolation: str = "bilinear",
        crop_to_aspect_ratio: bool = False,
        pad_to_aspect_ratio: bool = False,
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        antialias: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self._set_size(height, width)
        self.interpolation, self.antialias = check_choice("interpolation", interpolation, INTERPOLATIONS), antialias
        if crop_to_aspect_ratio and pad_to_aspect_ratio:
            raise ValueError("expected crop_to_aspect_ratio or pad_to_aspect_ratio, got both")
        self.crop_to_aspect_ratio, self.pad_to_aspect_ratio = crop_to_aspect_ratio, pad_to_aspect_ratio
        self._moves_by_shares = not (crop_to_aspect_ratio or pad_to_aspect_ratio)
        self.fill_mode = check_choice("fill_mode", fill_mode, ("constant",))
        self.fill_value = checks.number("fill_value", fill_value)

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        interpolation, fill_value = ("nearest", 0) if is_mask else (self.interpolation, self.fill_value)
        framing = self.crop_to_aspect_ratio, self.pad_to_aspect_ratio, self.fill_mode, fill_value
        return ops.image.resize(x, self._size, interpolation, self.antialias, *framing, "channels_last")

    def _move_boxes(self, given: Boxes, drawn: Drawn | None, height: int, width: int) -> Boxes:
        fitted = _fitting_window(height, width, self._size, self.pad_to_aspect_ratio)
        return _boxes_in_view(given, (0, 0, height, width) if self._moves_by_shares else fitted, self._size)


class Cropping(ImageLayer):
    """Shows a window of each image. An image that is too small is cut to the window's shape and enlarged.

    Args:
        height: That of the result.
        width: Likewise.
    """

    _moves_pixels = _only_copies = True

    def _corner(self, drawn: Drawn | None, height: int, width: int) -> Any:
        """The window's top and left, or None for the largest window in the middle."""
        raise NotImplementedError

    def _window(self, drawn: Drawn | None, height: int, width: int) -> Window:
        corner = self._corner(drawn, height, width) if height >= self.height and width >= self.width else None
        if corner is None:
            return _fitting_window(height, width, self._size)
        return corner[0], corner[1], self.height, self.width

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        top, left, height, width = self._window(drawn, x.shape[1], x.shape[2])
        x = x[:, top : top + height, left : left + width]
        if (height, width) == self._size:
            return x
        x, interpolation = (x, "nearest") if is_mask else (ops.cast(x, self.dtype), "bilinear")
        return ops.image.resize(x, self._size, interpolation, data_format="channels_last")

    def _move_boxes(self, given: Boxes, drawn: Drawn | None, height: int, width: int) -> Boxes:
        return _boxes_in_view(given, self._window(drawn, height, width), self._size)


class CenterCrop(Cropping):
    """The middle of each image. An image that is too small is cut to the result's shape and enlarged.

    Shapes:
        One image, a batch or a dict of "images", to the same with this height and width.

    Examples:
        >>> layers.CenterCrop(2, 2)(np.arange(16).reshape(4, 4, 1))[..., 0].tolist()
        [[5.0, 6.0], [9.0, 10.0]]
    """

    def __init__(self, height: int, width: int, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self._set_size(height, width)

    def _corner(self, drawn: Drawn | None, height: int, width: int) -> Any:
        return (height - self.height) // 2, (width - self.width) // 2


class RandomCrop(Cropping, Augmentation):
    """Cuts a window from a batch, at one random place.

    At inference, and for images that are too small, it resizes the largest central window of that shape.

    Shapes:
        One image, a batch or a dict of "images", to the same with this height and width.

    Examples:
        >>> row = np.arange(9).reshape(1, 9, 1)
        >>> np.diff(layers.RandomCrop(1, 3)(row)[0, :, 0]).tolist()
        [1.0, 1.0]
    """

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, name=name, **kwargs)
        self._set_size(height, width)

    def _draw(self, draws: Draws) -> Drawn:
        places = draws.height - self.height + 1, draws.width - self.width + 1
        if min(places) < 1:
            return {}
        # A key is random bits that are on the host already, and the same on every rank.
        return {"corner": [bits % count for bits, count in zip(draws.seed.next_key()[:2], places, strict=True)]}

    def _corner(self, drawn: Drawn | None, height: int, width: int) -> Any:
        return None if drawn is None else drawn["corner"]


class MaxNumBoundingBoxes(ImageLayer):
    """Gives each image the same number of boxes, by padding or by dropping the last. Padding is dropped first.

    Args:
        max_number: How many boxes each image gets.
        fill_value: The coordinates and the label of padding.

    Shapes:
        A dict of "images" and "bounding_boxes" to the same, with `max_number` boxes and labels for each image.

    Examples:
        >>> data = {"images": np.zeros((4, 4, 3)), "bounding_boxes": {"boxes": [[0, 0, 2, 2]], "labels": [7]}}
        >>> layers.MaxNumBoundingBoxes(3)(data)["bounding_boxes"]["labels"].tolist()
        [7, -1, -1]
    """

    _keeps_integers = True

    def __init__(self, max_number: int, fill_value: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_number = checks.integer("max_number", max_number)
        self.fill_value = int(checks.number("fill_value", fill_value))

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        return x

    def transform_bounding_boxes(self, bounding_boxes: Any, transformation: Any = None, training: bool = True) -> Any:
        given = dense_boxes(bounding_boxes)
        labels, axis = given["labels"], given["boxes"].ndim - 2
        if axis not in (0, 1) or labels.shape[: axis + 1] != given["boxes"].shape[:-1]:
            raise ValueError(f"expected a label for each box, got shapes {labels.shape} and {given['boxes'].shape}")
        given |= {
            "boxes": as_tensor(given["boxes"], self.dtype),
            "labels": boxes.labels_where(labels == labels, labels),
        }
        if (missing := self.max_number - labels.shape[axis]) >= 0:
            widths = [(0, 0)] * axis + [(0, missing)]
            return {
                key: ops.pad(value, widths + [(0, 0)] * (value.ndim - axis - 1), constant_values=self.fill_value)
                for key, value in given.items()
            }
        is_padding = ops.any(labels < 0, tuple(range(axis + 1, labels.ndim)))
        kept = ops.argsort(ops.cast(is_padding, "int32"), axis)[..., : self.max_number]
        return {
            key: ops.take_along_axis(value, kept[(..., *[None] * (value.ndim - axis - 1))], axis)
            for key, value in given.items()
        }
