"""Layers that choose at random from a table of changes."""

from collections.abc import Callable
from typing import Any

from layerkit import ops, random
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.images import boxes, histograms, tones, warps
from layerkit.layers.preprocessing.images.base import Augmentation, Boxes, Drawn, per_image
from layerkit.layers.preprocessing.images.draws import Draws, pixel_range, share_range
from layerkit.layers.preprocessing.pieces import FOR_LONG_CHAINS, in_pieces
from layerkit.ops.basic.core import as_tensor

__all__ = ["RandAugment", "AugMix"]

Strengths = Tensor  # two for each image, from -1 to 1. At 1 a change is as strong as RandAugment's authors made it

_WARPS: dict[str, Callable[[Strengths, int, int], Tensor]] = {
    "shear": lambda s, height, width: warps.shear(0.3 * s[:, 0], 0.3 * s[:, 1]),
    "translation": lambda s, height, width: warps.translation(0.45 * width * s[:, 0], 0.45 * height * s[:, 1]),
    "rotation": lambda s, height, width: warps.rotation(s[:, 0] / 12, height, width),
}
_TONES: dict[str, Callable[[Tensor, Tensor, float, float], Tensor]] = {
    "posterization": lambda x, s, *ends: tones.posterize(x, ops.round(8 - 4 * abs(s)), *ends),
    "solarization": lambda x, s, *ends: tones.solarize(x, 1.001 * (1 - abs(s)), *ends),
    "auto_contrast": lambda x, s, *ends: histograms.fill_range(x, *ends),
    "equalization": lambda x, s, *ends: histograms.equalize(x, *ends),
    # AugMix's authors leave the rest out, since ImageNet-C tests them.
    "brightness": lambda x, s, *ends: tones.brighten(x, 0.45 * s, *ends),
    "color": lambda x, s, *ends: tones.fade(x, 0.9 * s, *ends),
    "contrast": lambda x, s, *ends: tones.stretch_contrast(x, 1 + 0.9 * s, *ends),
    "sharpness": lambda x, s, *ends: tones.sharpen(x, 0.5 + 0.45 * s, *ends),
}
_CHANGES = (*_WARPS, *_TONES)
Chain = list[tuple[str, Strengths]]


class Policy(Augmentation):
    """Applies chains of changes. A batch shares a chain, and each image has strengths of its own.

    Args:
        factor: The range of the strength, within 0 to 1, or its upper end. At 1 a turn is 30 degrees.
    """

    def _describe(self, value_range: Any, factor: Any, interpolation: str) -> None:
        self.value_range, self.factor = pixel_range(value_range), share_range("factor", factor)
        self.interpolation = check_choice("interpolation", interpolation, ("nearest", "bilinear"))

    def _chain(self, draws: Draws, length: int, names: tuple[str, ...]) -> Chain:
        return [(names[int(share * len(names))], draws.signed(self.factor, 2)) for share in draws.shared(length)]

    def _follow(self, x: Tensor, chain: Chain, is_mask: bool) -> Tensor:
        for name, strengths in chain:
            if name in _WARPS:
                transform, interpolation = (
                    _WARPS[name](strengths, *x.shape[1:3]),
                    "nearest" if is_mask else self.interpolation,
                )
                x = warps.warped(x, transform, interpolation, "reflect", 0)
            elif not is_mask and (name != "color" or x.shape[-1] == 3):
                change = _TONES[name]
                x = in_pieces(
                    lambda *each, f=change: f(*each, *self.value_range),
                    x,
                    per_image(strengths[:, 0], x.dtype),
                    at_once=FOR_LONG_CHAINS,
                )
        return x


class RandAugment(Policy):
    """Applies a few of eleven changes, chosen anew for each batch (Cubuk and others, 2020).

    They are shear, translation, rotation, brightness, colour, contrast, sharpness, posterisation, solarisation,
    auto-contrast and equalisation.

    Args:
        num_ops: How many to apply.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> image, augment = np.arange(48).reshape(4, 4, 3), layers.RandAugment(seed=0)
        >>> np.array_equal(augment(image), image), np.array_equal(augment(image, training=False), image)
        (False, True)
    """

    _moves_pixels = True

    def __init__(
        self,
        value_range: Any = (0, 255),
        num_ops: int = 2,
        factor: Any = 0.5,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe(value_range, factor, interpolation)
        self.num_ops = checks.integer("num_ops", num_ops, 0)

    def _draw(self, draws: Draws) -> Drawn:
        return {"chain": self._chain(draws, self.num_ops, _CHANGES)}

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        return self._follow(x, drawn["chain"], is_mask)

    def _change_boxes(self, given: Boxes, drawn: Drawn, height: int, width: int) -> Boxes:
        corners = given["boxes"]
        for name, strengths in drawn["chain"]:
            if name in _WARPS:
                moved = boxes.inside(warps.warped_boxes(corners, _WARPS[name](strengths, height, width)), height, width)
                corners = ops.where(boxes.has_area(corners)[..., None], moved, corners)
        return given | {"boxes": corners}


class AugMix(Policy):
    """Blends each image with several copies that went through chains of changes (Hendrycks and others, 2020).

    No mask or box could follow a blend of moved copies, so given any, it changes colours alone.

    Args:
        num_chains: The number of copies.
        chain_depth: The most changes in a chain.
        alpha: The parameter of the Dirichlet and Beta distributions of the shares: the higher, the more even.
        all_ops: Whether brightness, colour, contrast and sharpness are among the changes.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> image, augment = np.arange(48).reshape(4, 4, 3), layers.AugMix(seed=0)
        >>> np.array_equal(augment(image), image), np.array_equal(augment(image, training=False), image)
        (False, True)
    """

    def __init__(
        self,
        value_range: Any = (0, 255),
        num_chains: int = 3,
        chain_depth: int = 3,
        factor: Any = 0.3,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe(value_range, factor, interpolation)
        self.num_chains, self.chain_depth = (
            checks.integer("num_chains", num_chains),
            checks.integer("chain_depth", chain_depth),
        )
        self.alpha, self.all_ops = checks.positive("alpha", alpha), all_ops

    def get_random_transformation(self, data: Any, training: bool = True, seed: Any = None) -> Drawn:
        drawn = super().get_random_transformation(data, training, seed)
        others = {key: value for key, value in data.items() if key != "images"} if isinstance(data, dict) else {}
        is_placed = any(self._is_map(value, drawn["input_shape"]) for value in others.values())
        if training and (is_placed or others.keys() & {"segmentation_masks", "bounding_boxes"}):
            drawn["chains"] = [[step for step in chain if step[0] in _TONES] for chain in drawn["chains"]]
        return drawn

    def _draw(self, draws: Draws) -> Drawn:
        names = _CHANGES if self.all_ops else _CHANGES[:-4]
        depths = draws.shared(self.num_chains) * self.chain_depth + 1
        weights = random.gamma((draws.images, self.num_chains), self.alpha, "float64", draws.seed) + 1e-300
        changed = random.beta((draws.images, 1), self.alpha, self.alpha, "float64", draws.seed)
        shares = as_tensor(changed * weights / ops.sum(weights, 1, keepdims=True), self.dtype)
        return {"chains": [self._chain(draws, int(depth), names) for depth in depths], "shares": shares}

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        y = x
        for chain, share in zip(drawn["chains"], ops.unstack(drawn["shares"], axis=1), strict=True):
            copy = self._follow(x, chain, False)
            y = in_pieces(
                lambda total, new, old, part: total + (new - old) * part, y, copy, x, per_image(share, x.dtype)
            )
        return ops.clip(y, *self.value_range)
