"""Layers that make each image of a batch from several, and its label from theirs."""

from typing import Any

from layerkit import ops, random
from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.images.base import Augmentation, Boxes, Drawn, per_image
from layerkit.layers.preprocessing.images.draws import Draws, share_range
from layerkit.layers.preprocessing.pieces import in_pieces
from layerkit.ops.basic.core import as_tensor

__all__ = ["MixUp", "CutMix", "Mosaic"]


def _partners(draws: Draws) -> Tensor:
    return random.shuffle(ops.arange(draws.images), seed=draws.seed)


def _gathered(given: Boxes, sources: list[Tensor], corners: list[Tensor]) -> Boxes:
    """For each image the boxes of all its sources, at these new corners."""
    joined = {key: ops.concatenate([ops.take(value, each, 0) for each in sources], 1) for key, value in given.items()}
    return joined | {"boxes": ops.concatenate(corners, 1)}


class Mixing(Augmentation):
    """A subclass defines `_sources`."""

    _moves_pixels = True

    def _sources(self, drawn: Drawn) -> list[tuple[Tensor, Tensor]]:
        """For each part of the new images: the images that it comes from, and its shares."""
        share, partners = ops.ravel(as_tensor(drawn["mix_weight"], self.dtype)), as_tensor(drawn["permutation_order"])
        return [(ops.arange(len(partners)), share), (partners, 1 - share)]

    def transform_labels(self, labels: Any, transformation: Drawn | None = None, training: bool = True) -> Any:
        """Each image's share of the picture is its share of the label."""
        if not training or transformation is None or len(transformation.get("input_shape", ())) == 3:
            return labels
        labels, sources = as_tensor(labels), self._sources(transformation)
        if labels.shape[:1] != sources[0][0].shape:
            raise ValueError(f"expected labels for {len(sources[0][0])} images, got shape {labels.shape}")
        if "int" in labels.dtype and (labels.size == len(labels) or labels.on_host().max(initial=0) > 1):
            raise ValueError(
                f"cannot mix class numbers: expected one-hot or float labels, got {labels.dtype} of shape"
                f" {labels.shape}. Use utils.to_categorical"
            )
        labels, trailing = as_tensor(labels, self.dtype), (..., *[None] * (labels.ndim - 1))
        return sum(ops.take(labels, images, 0) * share[trailing] for images, share in sources)


class MixUp(Mixing):
    """Blends each image with another of the batch, and its "labels" likewise (Zhang and others, 2018).

    Masks of probabilities are blended too. A mask of class numbers is that of the stronger image, and both give boxes.

    Args:
        alpha: Shares are drawn from `Beta(alpha, alpha)`: the higher, the more even.

    Shapes:
        A batch or a dict of "images" to the same, with twice as many boxes.

    Examples:
        >>> mixed = layers.MixUp(1)({"images": np.eye(4).reshape(4, 2, 2, 1), "labels": np.eye(4)})
        >>> np.allclose(ops.reshape(mixed["images"], (4, 4)), mixed["labels"])
        True
    """

    def __init__(
        self, alpha: float = 0.2, data_format: str | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.alpha = checks.positive("alpha", alpha)

    def _draw(self, draws: Draws) -> Drawn:
        shares = random.beta((draws.images,), self.alpha, self.alpha, self.dtype, draws.seed)
        return {"mix_weight": shares, "permutation_order": _partners(draws)}

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        (_, share), (partners, _) = self._sources(drawn)
        others, values = ops.take(x, partners, 0), x.on_host() if is_mask else None
        if values is not None and ("float" not in x.dtype or ((values < 0) | (values > 1)).any()):
            return ops.where(per_image(share >= 0.5, "bool"), x, others)
        return in_pieces(lambda own, other, kept: other + (own - other) * kept, x, others, per_image(share, x.dtype))

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        sources = [images for images, _ in self._sources(drawn)]
        return _gathered(given, sources, [ops.take(given["boxes"], images, 0) for images in sources])


class CutMix(Mixing):
    """Pastes a rectangle of another image of the batch into each, and mixes "labels" by area (Yun and others, 2019).

    Args:
        factor: The range of a batch's `alpha`, or its upper end. Areas are drawn from `Beta(alpha, alpha)`.

    Shapes:
        A batch or a dict of "images" to the same, with twice as many boxes.

    Examples:
        >>> mixed = layers.CutMix()({"images": np.ones((4, 8, 8, 4)) * np.eye(4)[:, None, None], "labels": np.eye(4)})
        >>> np.allclose(ops.mean(mixed["images"], (1, 2)), mixed["labels"])
        True
    """

    def __init__(
        self, factor: Any = 1.0, seed: int | None = None, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = share_range("factor", factor)

    def _draw(self, draws: Draws) -> Drawn:
        alpha = max(self.factor[0] + float(draws.shared()) * (self.factor[1] - self.factor[0]), 1e-6)
        side = ops.sqrt(random.beta((draws.images,), alpha, alpha, self.dtype, draws.seed))
        pasted = draws.rectangles(side, side)
        kept = 1 - ops.round(side * draws.height) * ops.round(side * draws.width) / (draws.height * draws.width)
        return {"batch_masks": pasted, "mix_weight": kept, "permutation_order": _partners(draws)}

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        return ops.where(drawn["batch_masks"], ops.take(x, drawn["permutation_order"], 0), x)

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        spans = [ops.cast(ops.any(drawn["batch_masks"], (axis, 3)), self.dtype) for axis in (1, 2)]
        start = ops.cast(ops.stack([ops.argmax(span, 1) for span in spans], 1)[:, None], self.dtype)
        end = start + ops.stack([ops.sum(span, 1) for span in spans], 1)[:, None]
        sources, (first, last) = [images for images, _ in self._sources(drawn)], ops.split(given["boxes"], 2, -1)
        # A box loses a side only where the rectangle covers that side from end to end.
        is_spanned = ops.flip((start <= first) & (last <= end), -1)
        first, last = (
            ops.where(is_spanned & (start <= first) & (first < end), ops.minimum(end, last), first),
            ops.where(is_spanned & (start < last) & (last <= end), ops.maximum(start, first), last),
        )
        pasted = ops.clip(ops.take(given["boxes"], sources[1], 0), ops.tile(start, 2), ops.tile(end, 2))
        return _gathered(given, sources, [ops.concatenate([first, ops.maximum(first, last)], -1), pasted])


class Mosaic(Mixing):
    """Makes each image of the corners of four from the batch, which meet at a random point. "labels" are mixed by area.

    Args:
        offset: The range of that point along each side, as a share of it, or the range's upper end.

    Shapes:
        A batch or a dict of "images" to the same, with four times as many boxes.

    Examples:
        >>> image = np.array([[1, 2], [3, 4]]).reshape(1, 2, 2, 1)
        >>> layers.Mosaic((0.5, 0.5))(image)[0, ..., 0].tolist()
        [[4.0, 3.0], [2.0, 1.0]]
    """

    def __init__(
        self,
        offset: Any = (0.25, 0.75),
        seed: int | None = None,
        bounding_box_format: str | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, bounding_box_format=bounding_box_format, **kwargs)
        self.offset = share_range("offset", offset)
        if isinstance(offset, (list, tuple)) and offset[0] > offset[1]:
            raise ValueError(f"offset must be a range with its lower end first, got {offset!r}")

    def _draw(self, draws: Draws) -> Drawn:
        size = as_tensor([draws.width, draws.height], self.dtype)
        order = ops.stack([ops.arange(draws.images), *(_partners(draws) for _ in range(3))], 1)
        return {"permutation_order": order, "mosaic_centers": ops.round(draws.uniform(self.offset, 2) * size) / size}

    def _sources(self, drawn: Drawn) -> list[tuple[Tensor, Tensor]]:
        left, top = ops.unstack(as_tensor(drawn["mosaic_centers"], self.dtype), axis=1)
        shares = [height * width for height in (top, 1 - top) for width in (left, 1 - left)]
        return list(zip(ops.unstack(as_tensor(drawn["permutation_order"]), axis=1), shares, strict=True))

    def _meeting(self, drawn: Drawn, height: int, width: int) -> Tensor:
        return ops.round(as_tensor(drawn["mosaic_centers"], self.dtype) * as_tensor([width, height], self.dtype))

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        count, height, width, channels = x.shape
        left, top = ops.unstack(ops.cast(self._meeting(drawn, height, width), "int64")[:, None, None], axis=-1)
        rows, columns = ops.arange(height)[:, None] - top, ops.arange(width) - left
        a, b, c, d = (ops.cast(images, "int64")[:, None, None] * (height * width) for images, _ in self._sources(drawn))
        starts = ops.where(rows < 0, ops.where(columns < 0, a, b), ops.where(columns < 0, c, d))
        pixels = ops.reshape(x, (count * height * width, channels))
        return ops.take(pixels, starts + rows % height * width + columns % width, 0)

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        meeting, sources = (
            ops.tile(self._meeting(drawn, height, width), 2)[:, None],
            [s for s, _ in self._sources(drawn)],
        )
        shifts = [meeting - as_tensor([across, down] * 2, self.dtype) for down in (height, 0) for across in (width, 0)]
        moved = [ops.take(given["boxes"], images, 0) + shift for images, shift in zip(sources, shifts, strict=True)]
        return _gathered(given, sources, moved)
