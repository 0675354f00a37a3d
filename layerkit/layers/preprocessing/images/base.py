"""The bases of layers over images. What is drawn for a batch applies to its images and to all that goes with them."""

import re
from typing import Any

import numpy as np

from layerkit import ops, random
from layerkit._common import checks, nest
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.layer import Layer
from layerkit.layers.preprocessing.images import boxes
from layerkit.layers.preprocessing.images.draws import Draws
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.image.resampling import on_images

Drawn = dict[str, Any]
Boxes = dict[str, Tensor]  # "boxes" as corners in pixels `(batch, boxes, 4)`, and their "labels"

_COORDINATES = re.compile("box|keypoint|landmark|polygon", re.IGNORECASE)


def per_image(value: Any, dtype: str) -> Tensor:
    """A value for each image, shaped to broadcast against a batch."""
    return ops.reshape(as_tensor(value, dtype), (-1, 1, 1, 1))


def dense_boxes(bounding_boxes: Any) -> Boxes:
    """Tensors, with lists of several lengths padded."""
    if not isinstance(bounding_boxes, dict) or not {"boxes", "labels"} <= bounding_boxes.keys():
        raise ValueError(f"expected 'bounding_boxes' to be a dict of 'boxes' and 'labels', got {bounding_boxes!r:.80}")

    def padded(rows: Any, filler: Any) -> Any:
        if not isinstance(rows, list) or not all(np.ndim(row) or row == [] for row in rows):
            return rows
        width = max(map(len, rows), default=0)
        return [[*np.asarray(row).tolist(), *[filler] * (width - len(row))] for row in rows]

    fillers = {key: [0] * 4 if key == "boxes" else -1 for key in bounding_boxes}
    return {key: as_tensor(padded(rows, fillers[key])) for key, rows in bounding_boxes.items()}


class ImageLayer(Layer):
    """A layer over one image, a batch, or a dict of "images" and what goes with them.

    A subclass defines `_apply` for a channels-last batch. If that moves pixels, it defines `_move_boxes` too.

    Args:
        data_format: "channels_last" or "channels_first". None means `config.image_data_format()`.
        bounding_box_format: How a dict's "bounding_boxes" are written, as in `utils.bounding_boxes.convert_format`.
    """

    _own_arguments = ("bounding_box_format",)
    _size: tuple[int, ...] | None = None  # of the output, if that is not the input's
    _keeps_integers = False
    _only_copies = False  # whether `_apply` takes pixels of any type, since bytes are quicker to move
    _moves_pixels = False
    _moves_by_shares = False  # whether masks follow even if their size is not the images'

    def __init__(self, data_format: str | None = None, bounding_box_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = standardize_data_format(data_format)
        self.bounding_box_format = bounding_box_format and boxes.checked_format(
            "bounding_box_format", bounding_box_format
        )

    def _set_size(self, height: int, width: int) -> None:
        self.height, self.width = self._size = checks.integer("height", height), checks.integer("width", width)

    def _measure(self, shape: Any) -> tuple[int, int, int, int]:
        """The number of images, and their height, width and channels."""
        self.compute_output_shape(shape := tuple(map(int, shape)))
        height, width, channels = (*shape[-2:], shape[-3]) if self.data_format == "channels_first" else shape[-3:]
        return shape[0] if len(shape) == 4 else 1, height, width, channels

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        """`drawn` is None at inference."""
        raise NotImplementedError

    def _move_boxes(self, given: Boxes, drawn: Drawn | None, height: int, width: int) -> Boxes:
        raise NotImplementedError

    # The steps of a call, under Keras's names.

    def get_random_transformation(self, data: Any, training: bool = True, seed: Any = None) -> Drawn:
        """What a call is to do to these images. The `transform_` methods take it."""
        return {"input_shape": ops.shape(data["images"] if isinstance(data, dict) else data)}

    def transform_images(self, images: Any, transformation: Drawn | None = None, training: bool = True) -> Tensor:
        x, drawn = as_tensor(images), transformation if training else None
        dtype = self._output_dtype(x)
        x = x if self._only_copies else as_tensor(x, dtype)
        y = on_images(self.name, x, self.data_format, lambda batch: self._apply(batch, drawn, False))
        return as_tensor(y, dtype)

    def transform_labels(self, labels: Any, transformation: Drawn | None = None, training: bool = True) -> Any:
        return labels

    def transform_segmentation_masks(
        self, segmentation_masks: Any, transformation: Drawn, training: bool = True
    ) -> Any:
        """Masks keep their type and their classes. They may lack the channel axis."""
        if not self._moves_pixels:
            return segmentation_masks
        x, drawn = as_tensor(segmentation_masks), transformation if training else None
        image_shape = tuple(transformation.get("input_shape", x.shape))
        axis = -3 if self.data_format == "channels_first" else -1
        masks = ops.expand_dims(x, axis) if x.ndim == len(image_shape) - 1 else x
        compared = slice(1 if self._moves_by_shares else 3)
        if (
            masks.ndim != len(image_shape)
            or self._measure(masks.shape)[compared] != self._measure(image_shape)[compared]
        ):
            raise ValueError(f"expected segmentation_masks that fit images of shape {image_shape}, got {x.shape}")
        y = on_images(self.name, masks, self.data_format, lambda batch: self._apply(batch, drawn, True))
        return y if masks is x else ops.squeeze(y, axis)

    def transform_bounding_boxes(self, bounding_boxes: Any, transformation: Drawn, training: bool = True) -> Any:
        """Boxes are cut to the image. One that leaves it gets the label -1, and padding stays as it is."""
        if not self._moves_pixels:
            return bounding_boxes
        if (name := self.bounding_box_format) is None:
            raise ValueError("'bounding_boxes' need the layer's bounding_box_format, such as 'xyxy', got None")
        count, height, width, _ = self._measure(transformation["input_shape"])
        given = dense_boxes(bounding_boxes)
        written = given["boxes"] = as_tensor(given["boxes"], self.dtype)
        if written.shape[:-2] not in ((count,), () if count == 1 else None) or written.shape[-1:] != (4,):
            raise ValueError(f"expected boxes of shape ({count}, boxes, 4) for {count} images, got {written.shape}")
        if written.ndim == 2:
            given = {
                key: value if value.shape[:2] == (1, len(written)) and key != "boxes" else value[None]
                for key, value in given.items()
            }
        corners = boxes.convert_format(given["boxes"], name, "xyxy", height, width, self.dtype)
        is_real, size = boxes.has_area(corners), self._size or (height, width)
        given |= {"boxes": corners, "_written": given["boxes"], "_is_real": is_real}
        moved = self._move_boxes(given, transformation if training else None, height, width)
        corners, is_real = boxes.inside(moved["boxes"], *size), moved.pop("_is_real")
        rewritten = boxes.convert_format(corners, "xyxy", name, size[0], size[1], self.dtype)
        moved["boxes"] = ops.where(is_real[..., None], rewritten, moved.pop("_written"))
        moved["labels"] = boxes.labels_where(is_real & boxes.has_area(corners), moved["labels"])
        return moved if written.ndim == 3 else {key: value[0] for key, value in moved.items()}

    def _is_map(self, value: Any, image_shape: Shape) -> bool:
        """Whether an entry under another key has a value for each pixel, as a depth map or a label map does."""
        shape, axis = list(getattr(value, "shape", ())), -3 if self.data_format == "channels_first" else -1
        pixels = list(image_shape)
        del pixels[axis]
        if len(shape) == len(image_shape):
            del shape[axis]
        return shape == pixels

    def call(self, data: Any, training: bool = True) -> Any:
        if isinstance(data, (list, tuple)) or (isinstance(data, dict) and "images" not in data):
            found = f"the keys {list(data)}" if isinstance(data, dict) else f"a {type(data).__name__}"
            raise ValueError(f"expected images, or a dict of 'images' and such as 'segmentation_masks', got {found}")
        if isinstance(data, dict):
            data = data | {"images": as_tensor(data["images"])}
        self._measure(shape := ops.shape(data["images"] if isinstance(data, dict) else data))
        drawn = self.get_random_transformation(data, training)
        if not isinstance(data, dict):
            return self.transform_images(data, drawn, training)

        def follow(key: Any, value: Any) -> Any:
            if key == "images":
                return self.transform_images(value, drawn, training)
            if key == "bounding_boxes":
                return self.transform_bounding_boxes(value, drawn, training)
            if key == "segmentation_masks" or self._is_map(value, shape):
                return self.transform_segmentation_masks(value, drawn, training)
            if self._moves_pixels and _COORDINATES.search(str(key)):
                raise ValueError(f"cannot make {key!r} follow the images: only 'bounding_boxes' and masks do")
            return self.transform_labels(value, drawn, training) if key == "labels" else value

        return {key: follow(key, value) for key, value in data.items()}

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

    def _output_dtype(self, inputs: Any) -> str:
        return inputs.dtype if self._keeps_integers and "int" in inputs.dtype else self.dtype


class Augmentation(ImageLayer):
    """Changes images at random, unless `training` is False. A subclass defines `_draw`, and `_change` for what it drew.

    Args:
        seed: An integer that makes the draws repeatable.
        value_range: The lowest and the highest value that a pixel can have. Results are clipped to it.
        interpolation: "bilinear" or "nearest". Masks always take the nearest pixel.
        fill_mode: What lies beyond the border: "reflect", "wrap", "nearest" or "constant".
        fill_value: The constant. Masks get 0.
    """

    def __init__(self, seed: int | None = None, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.seed, self.seed_generator = seed, random.SeedGenerator(seed)

    def _draw(self, draws: Draws) -> Drawn:
        raise NotImplementedError

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        raise NotImplementedError

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        raise NotImplementedError

    def get_random_transformation(self, data: Any, training: bool = True, seed: Any = None) -> Drawn:
        known = super().get_random_transformation(data)
        seed = random.SeedGenerator(seed) if checks.is_integer(seed) else seed or self.seed_generator
        return known | self._draw(Draws(*self._measure(known["input_shape"]), self.dtype, seed)) if training else known

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        return x if drawn is None else self._change(x, drawn, is_mask)

    def _move_boxes(self, given: Boxes, drawn: Drawn | None, height: int, width: int) -> Boxes:
        return given if drawn is None else self._change_boxes(given, drawn, height, width)
