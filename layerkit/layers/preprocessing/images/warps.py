"""Layers that move pixels at random."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.tape import is_followed, record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.backend.dispatch import run
from layerkit.backend.matmul.warp import FILL_MODES, Border
from layerkit.layers.preprocessing.images import boxes
from layerkit.layers.preprocessing.images.base import Augmentation, Boxes, Drawn, per_image
from layerkit.layers.preprocessing.images.draws import Draws, pixel_range, share_range, signed_range
from layerkit.layers.preprocessing.pieces import in_pieces
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.image.warping import homography

__all__ = [
    "RandomFlip", "RandomTranslation", "RandomRotation", "RandomZoom", "RandomShear", "RandomPerspective",
    "RandomElasticTransform",
]  # fmt: skip


def _mirrored(x: Tensor, flips: Tensor) -> Tensor:
    """`flips` says for each image whether to mirror it left to right, and whether upside down."""
    xp, y = namespace(x.data), x.data
    may_look = xp is np  # a GPU would have to wait
    for axis, is_flipped in zip((2, 1), flips.data.T, strict=True):
        if not may_look or is_flipped.any():
            mirrored = xp.flip(y, axis)
            if axis == 2 and x.shape[-1] <= 4:  # NumPy is slow to copy along so short an axis
                mirrored = xp.stack([mirrored[..., channel] for channel in range(x.shape[-1])], -1)
            y = mirrored if may_look and is_flipped.all() else xp.where(is_flipped[:, None, None, None], mirrored, y)
    return record(y, (x, lambda g: _mirrored(g, flips)))


class RandomFlip(Augmentation):
    """Mirrors half the images.

    Args:
        mode: "horizontal" (left to right), "vertical", or "horizontal_and_vertical" for each of the two on its own.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> rows = np.tile([1, 2], (20, 1)).reshape(20, 1, 2, 1)
        >>> np.unique(layers.RandomFlip("horizontal", seed=0)(rows), axis=0)[:, 0, :, 0].tolist()
        [[1.0, 2.0], [2.0, 1.0]]
    """

    _moves_pixels = _moves_by_shares = _only_copies = True

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.mode = check_choice("mode", mode, ("horizontal", "vertical", "horizontal_and_vertical"))

    def _draw(self, draws: Draws) -> Drawn:
        return {"flips": ops.stack([draws.uniform() < 0.5 for _ in self.mode.split("_and_")][::-1], 1)}

    def _flips(self, drawn: Drawn) -> Tensor:
        return as_tensor(drawn["flips"]) & as_tensor(["horizontal" in self.mode, "vertical" in self.mode])

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        return in_pieces(_mirrored, x, self._flips(drawn))

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        corners = given["boxes"]
        mirrored = as_tensor([width, height] * 2, corners.dtype) - ops.roll(corners, 2, -1)
        return given | {"boxes": ops.where(ops.tile(self._flips(drawn), (1, 2))[:, None], mirrored, corners)}


# Transforms as `ops.image.affine_transform` takes them: for each image, where each new pixel is read from.


def _transform(matrix: Sequence[Any], shift: Sequence[Any], height: int, width: int) -> Tensor:
    """Reads pixel `p` from `matrix @ (p - centre) + centre - shift`, with `p` as `(x, y)`."""
    (a, b, c, d), across, down = matrix, (width - 1) / 2, (height - 1) / 2
    terms = a, b, (1 - a) * across - b * down - shift[0], c, d, (1 - d) * down - c * across - shift[1], 0, 0
    like = next(term for term in terms if isinstance(term, Tensor))
    return ops.stack([ops.broadcast_to(as_tensor(term, like.dtype), like.shape) for term in terms], 1)


def translation(across: Any, down: Any) -> Tensor:
    return _transform((1, 0, 0, 1), (across, down), 1, 1)


def rotation(turns: Tensor, height: int, width: int) -> Tensor:
    cosine, sine = ops.cos(turns * math.tau), ops.sin(turns * math.tau)
    return _transform((cosine, -sine, sine, cosine), (0, 0), height, width)


def shear(across: Any, down: Any) -> Tensor:
    return _transform((1, across, down, 1), (0, 0), 1, 1)


def warped(x: Tensor, transform: Tensor, interpolation: str, fill_mode: str, fill_value: float) -> Tensor:
    if interpolation == "nearest" or is_followed(x, transform) or not math.isfinite(fill_value):
        return ops.image.affine_transform(x, transform, interpolation, fill_mode, fill_value, "channels_last")
    transforms = ops.broadcast_to(as_tensor(transform, x.dtype), (len(x), 8))
    return Tensor(run("warp", Border(fill_mode, fill_value), x.storage, transforms.storage))


def warped_boxes(corners: Tensor, transform: Tensor) -> Tensor:
    a0, a1, a2, b0, b1, b2, c0, c1 = ops.unstack(transform[:, None, None], axis=-1)

    def move(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        x, y = x - 0.5, y - 0.5  # a transform counts from the first pixel's middle, and a box from its corner
        a, b, c, d, u, v = a0 - c0 * x, a1 - c1 * x, b0 - c0 * y, b1 - c1 * y, x - a2, y - b2
        scale = ops.divide_no_nan(1, a * d - b * c)
        return (d * u - b * v) * scale + 0.5, (a * v - c * u) * scale + 0.5

    return boxes.around(corners, move)


class Warp(Augmentation):
    """Reads each image through a transform of its own. A subclass defines `_transform` for what it drew."""

    _moves_pixels = True
    fill_mode = "constant"

    def _describe_reading(self, interpolation: str, fill_value: float, fill_mode: str = "constant") -> None:
        self.fill_mode = check_choice("fill_mode", fill_mode, FILL_MODES)
        self.interpolation = check_choice("interpolation", interpolation, ("nearest", "bilinear"))
        self.fill_value = checks.number("fill_value", fill_value)

    def _reading(self, is_mask: bool) -> tuple[str, str, float]:
        return ("nearest", self.fill_mode, 0) if is_mask else (self.interpolation, self.fill_mode, self.fill_value)

    def _transform(self, drawn: Drawn, height: int, width: int) -> Tensor:
        raise NotImplementedError

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        return warped(x, self._transform(drawn, x.shape[1], x.shape[2]), *self._reading(is_mask))

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        return given | {"boxes": warped_boxes(given["boxes"], self._transform(drawn, height, width))}


class RandomTranslation(Warp):
    """Moves each image.

    Args:
        height_factor: The range of the move down, as a share of the height, or one number for either sign.
        width_factor: Likewise, to the right.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> row = np.array([1, 2, 3, 4]).reshape(1, 4, 1)
        >>> layers.RandomTranslation(0, (0.25, 0.25), "constant")(row)[0, :, 0].tolist()
        [0.0, 1.0, 2.0, 3.0]
    """

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(interpolation, fill_value, fill_mode)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._down, self._across = (
            signed_range("height_factor", height_factor),
            signed_range("width_factor", width_factor),
        )

    def _draw(self, draws: Draws) -> Drawn:
        shifts = draws.uniform(self._across) * draws.width, draws.uniform(self._down) * draws.height
        return {"translations": ops.stack(shifts, 1)}

    def _transform(self, drawn: Drawn, height: int, width: int) -> Tensor:
        return translation(*ops.unstack(as_tensor(drawn["translations"], self.dtype), axis=1))


class RandomRotation(Warp):
    """Turns each image about its middle.

    Args:
        factor: The range of the turn anticlockwise, as a share of a full one, or one number for either sign.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> image = np.array([[1, 2], [3, 4]])[..., None]
        >>> layers.RandomRotation((0.25, 0.25), interpolation="nearest")(image)[..., 0].tolist()
        [[2.0, 4.0], [1.0, 3.0]]
    """

    def __init__(
        self,
        factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(interpolation, fill_value, fill_mode)
        self.factor = signed_range("factor", factor)

    def _draw(self, draws: Draws) -> Drawn:
        return {"turns": draws.uniform(self.factor)}

    def _transform(self, drawn: Drawn, height: int, width: int) -> Tensor:
        return rotation(drawn["turns"], height, width)


class RandomZoom(Warp):
    """Zooms each image about its middle.

    Args:
        height_factor: The range of the share by which more is seen (less, if negative), or one number for either sign.
        width_factor: Likewise. With None the aspect ratio stays.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> row = np.array([0, 4, 8]).reshape(1, 3, 1)
        >>> layers.RandomZoom((-0.5, -0.5))(row)[0, :, 0].tolist()
        [2.0, 4.0, 6.0]
    """

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any = None,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(interpolation, fill_value, fill_mode)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._down = signed_range("height_factor", height_factor)
        self._across = None if width_factor is None else signed_range("width_factor", width_factor)

    def _draw(self, draws: Draws) -> Drawn:
        down = 1 + draws.uniform(self._down)
        return {"height_zoom": down, "width_zoom": down if self._across is None else 1 + draws.uniform(self._across)}

    def _transform(self, drawn: Drawn, height: int, width: int) -> Tensor:
        across, down = (ops.ravel(as_tensor(drawn[key], self.dtype)) for key in ("width_zoom", "height_zoom"))
        return _transform((across, 0, 0, down), (0, 0), height, width)


class RandomShear(Warp):
    """Slants each image, about its top left corner and in either direction.

    Args:
        x_factor: The range, within 0 to 1, of how far each row slides against the one above, or its upper end.
        y_factor: Likewise for the columns.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> image = np.array([[1, 2], [3, 4]])[..., None]
        >>> layers.RandomShear((1, 1), fill_mode="wrap")(image)[..., 0].tolist()
        [[1.0, 2.0], [4.0, 3.0]]
    """

    def __init__(
        self,
        x_factor: Any = 0.0,
        y_factor: Any = 0.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(interpolation, fill_value, fill_mode)
        self.x_factor, self.y_factor = x_factor, y_factor
        self._ranges = share_range("x_factor", x_factor, -1), share_range("y_factor", y_factor, -1)

    def _draw(self, draws: Draws) -> Drawn:
        return {"shear_factor": ops.stack([draws.signed(bounds) for bounds in self._ranges], 1)}

    def _transform(self, drawn: Drawn, height: int, width: int) -> Tensor:
        return shear(*ops.unstack(as_tensor(drawn["shear_factor"], self.dtype), axis=1))


class RandomPerspective(Warp):
    """Shows images as if from another place, by moving their corners.

    Args:
        factor: The range from which each image's chance of being changed is drawn, or its upper end.
        scale: From 0 to 1. At 1 a corner moves by up to a fifth of each side.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> tilted = layers.RandomPerspective((1, 1), interpolation="nearest", seed=0)(np.full((20, 20, 1), 7))
        >>> np.unique(tilted).tolist()
        [0.0, 7.0]
    """

    def __init__(
        self,
        factor: Any = 1.0,
        scale: float = 1.0,
        interpolation: str = "bilinear",
        fill_value: float = 0.0,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(interpolation, fill_value)
        self.factor, self.scale = share_range("factor", factor), checks.number("scale", scale, 0, 1)

    def _draw(self, draws: Draws) -> Drawn:
        size, reach = as_tensor([draws.width, draws.height], self.dtype), self.scale / 5  # at 1/4 it could fold over
        start = ops.broadcast_to(
            as_tensor([[0, 0], [1, 0], [0, 1], [1, 1]], self.dtype) * size - 0.5, (draws.images, 4, 2)
        )
        moves = ops.where(draws.chance(self.factor)[:, None, None], draws.uniform((-reach, reach), 4, 2), 0)
        return {"start_points": start, "end_points": start + moves * size}

    def _transform(self, drawn: Drawn, height: int, width: int) -> Tensor:
        return as_tensor(homography(drawn["start_points"], drawn["end_points"]), self.dtype)


class RandomElasticTransform(Warp):
    """Bends images, each by a smooth random field of its own.

    Args:
        factor: The range from which each image's chance of being changed is drawn, or its upper end.
        scale: The range, within 0 to 1, of a batch's strength, or its upper end. At 1, pixels move by 3% of a side.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> stripes = np.tile([0, 9], (40, 20))[..., None]
        >>> bent = layers.RandomElasticTransform((1, 1), (1, 1), "nearest", seed=0)(stripes).numpy()
        >>> np.unique(bent).tolist(), bool((bent != stripes).any())
        ([0.0, 9.0], True)
    """

    def __init__(
        self,
        factor: Any = 1.0,
        scale: Any = 1.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        value_range: Any = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(interpolation, fill_value, fill_mode)
        self.factor, self.scale = share_range("factor", factor), share_range("scale", scale)
        self.value_range = pixel_range(value_range)

    def _draw(self, draws: Draws) -> Drawn:
        strength, seed = draws.shared(2)
        strength = self.scale[0] + strength * (self.scale[1] - self.scale[0])
        return {"apply_transform": draws.chance(self.factor), "distortion_factor": strength, "seed": int(seed * 2**31)}

    def _bent(self, x: Tensor, drawn: Drawn, reading: tuple[str, str, float]) -> Tensor:
        if not (strength := float(drawn["distortion_factor"])):
            return x
        alpha, sigma = max(x.shape[1:3]) * strength / 10, min(x.shape[1:3]) * strength / 20
        bent = ops.image.elastic_transform(x, alpha, sigma, *reading, drawn["seed"], "channels_last")
        return ops.where(per_image(drawn["apply_transform"], "bool"), bent, x)

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        interpolation, fill_mode, fill_value = self._reading(is_mask)
        fill_value = fill_value if is_mask else float(np.clip(fill_value, *self.value_range))  # all that could leave it
        return self._bent(x, drawn, (interpolation, fill_mode, fill_value))

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        """A box goes around the pixels that are read from within it."""
        corners = given["boxes"].numpy()
        middles = np.stack(np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), -1)
        grids = as_tensor(np.broadcast_to(middles, (len(corners), *middles.shape)), self.dtype)
        sources = self._bent(grids, drawn, ("nearest", "constant", -math.inf)).on_host()
        is_bent = as_tensor(drawn["apply_transform"]).on_host() & bool(drawn["distortion_factor"])
        for image in np.flatnonzero(is_bent):
            x, y = sources[image].transpose(2, 0, 1)
            for box in corners[image]:
                found = middles[(x >= box[0]) & (y >= box[1]) & (x < box[2]) & (y < box[3])]
                box[:] = (*(found.min(0) - 0.5), *(found.max(0) + 0.5)) if len(found) else 0
        return given | {"boxes": as_tensor(corners)}
