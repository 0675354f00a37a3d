"""The base of layers that preprocess images, and those of them that are not random."""

from collections.abc import Callable
from typing import Any

from layerkit import ops
from layerkit._common import checks, nest
from layerkit._common.names import check_choice
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import KerasTensor, Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.layer import Layer
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.image.resampling import INTERPOLATIONS, on_images

__all__ = ["Resizing", "CenterCrop"]

_IMAGES, _MASKS = "images", "segmentation_masks"


class ImageLayer(Layer):
    """A layer over one image, a batch, or a dict of "images" and what goes with them.

    "segmentation_masks" move with their images. A subclass defines `_apply` for a channels-last batch.
    """

    _size: tuple[int, ...] | None = None  # of the output, if that is not the input's
    _keeps_integers = False

    def __init__(self, data_format: str | None = None, bounding_box_format: None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        checks.unsupported(bounding_box_format=bounding_box_format)
        self.data_format = standardize_data_format(data_format)

    def _set_size(self, height: int, width: int) -> None:
        self.height, self.width = self._size = checks.integer("height", height), checks.integer("width", width)

    def _draw(self, x: Tensor) -> Any:
        """What a random layer is to do to this batch in training."""

    def _apply(self, x: Tensor, drawn: Any, is_mask: bool) -> Tensor:
        raise NotImplementedError

    def call(self, data: Any, training: bool = True) -> Any:
        drawn = None

        def change_images(x: Tensor) -> Tensor:
            nonlocal drawn
            x = x if self._keeps_integers else as_tensor(x, self.dtype)
            drawn = self._draw(x) if training else None
            return self._apply(x, drawn, is_mask=False)

        def apply(images: Any, change: Callable[[Tensor], Tensor]) -> Tensor:
            self.compute_output_shape(as_tensor(images).shape)
            return on_images(self.name, images, self.data_format, change)

        if not isinstance(data, dict):
            return apply(data, change_images)
        result = _checked(data) | {_IMAGES: apply(data[_IMAGES], change_images)}
        if _MASKS in data:
            result[_MASKS] = apply(data[_MASKS], lambda x: self._apply(x, drawn, is_mask=True))
        return result

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) not in (3, 4):
            raise ValueError(f"expected an image with 3 axes or a batch with 4, got shape {input_shape}")
        if self._size is None:
            return input_shape
        if self.data_format == "channels_first":
            return (*input_shape[:-2], *self._size)
        return (*input_shape[:-3], *self._size, input_shape[-1])

    def compute_output_spec(self, data: Any, **kwargs: Any) -> Any:
        if isinstance(data, nest.CONTAINERS):
            return self._probe((data,), kwargs)
        return super().compute_output_spec(data, **kwargs)

    def _output_dtype(self, inputs: KerasTensor) -> str:
        return inputs.dtype if self._keeps_integers and "int" in inputs.dtype else self.dtype


def _checked(data: dict[str, Any]) -> dict[str, Any]:
    if _IMAGES not in data or "bounding_boxes" in data:
        raise ValueError(f"expected a dict with 'images' and without 'bounding_boxes', got the keys {list(data)}")
    return data


def fill_frame(x: Tensor, size: Any, is_mask: bool) -> Tensor:
    """The largest central window of the shape of `size`, resized to it."""
    interpolation = "nearest" if is_mask else "bilinear"
    return ops.image.resize(x, size, interpolation, crop_to_aspect_ratio=True, data_format="channels_last")


class Resizing(ImageLayer):
    """Resizes images to `(height, width)`. The arguments are those of `ops.image.resize`."""

    _keeps_integers = True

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
        self.fill_mode = check_choice("fill_mode", fill_mode, ("constant",))
        self.fill_value = checks.number("fill_value", fill_value)

    def _apply(self, x: Tensor, drawn: Any, is_mask: bool) -> Tensor:
        interpolation = "nearest" if is_mask else self.interpolation
        framing = self.crop_to_aspect_ratio, self.pad_to_aspect_ratio, self.fill_mode, self.fill_value
        return ops.image.resize(x, self._size, interpolation, self.antialias, *framing, "channels_last")


class CenterCrop(ImageLayer):
    """The central `(height, width)` of images. A smaller image is cropped to that shape and enlarged."""

    def __init__(self, height: int, width: int, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self._set_size(height, width)

    def _apply(self, x: Tensor, drawn: Any, is_mask: bool) -> Tensor:
        top, left = (x.shape[1] - self.height) // 2, (x.shape[2] - self.width) // 2
        if min(top, left) < 0:
            return fill_frame(x, self._size, is_mask)
        return x[:, top : top + self.height, left : left + self.width]
