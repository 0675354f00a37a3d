"""Times usual pipelines of augmentation on 224-pixel pictures, beside torchvision's v2 transforms on the same cores.

    python benchmarks/augmentation.py [PART OF A NAME]

Both start from a batch of bytes in their own layout, and end with normalised floats. layerkit draws for each image.
torchvision is timed twice: image by image, as a `Dataset` calls it, and on the whole batch, where all share one draw.
"""

import sys
from typing import Any

import timing  # isort: skip
import numpy as np
import torch
from torchvision.transforms import v2

from layerkit import layers

BATCH, SIDE = 32, 224
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
BILINEAR = v2.InterpolationMode.BILINEAR


def pipelines() -> dict[str, tuple[int, list[Any], list[Any]]]:
    """By name: the side of the input, our steps, and theirs."""
    crop, their_crop = layers.RandomCrop(SIDE, SIDE), v2.RandomCrop(SIDE)
    flip, their_flip = layers.RandomFlip("horizontal"), v2.RandomHorizontalFlip()
    jitter, their_jitter = (
        layers.RandomColorJitter((0, 255), 0.2, 0.4, (0.4, 0.6), 0.2),
        v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    )
    turn, their_turn = layers.RandomRotation(0.05), v2.RandomRotation(18, BILINEAR)
    zoom, their_zoom = layers.RandomZoom(0.2), v2.RandomAffine(0, scale=(0.8, 1.2), interpolation=BILINEAR)
    return {
        "crop, flip": (256, [crop, flip], [their_crop, their_flip]),
        "resize, flip": (
            320,
            [layers.Resizing(SIDE, SIDE, antialias=True), flip],
            [v2.Resize((SIDE, SIDE)), their_flip],
        ),
        "flip, rotate, zoom": (SIDE, [flip, turn, zoom], [their_flip, their_turn, their_zoom]),
        "crop, flip, colour": (256, [crop, flip, jitter], [their_crop, their_flip, their_jitter]),
        "flip, rotate, colour": (SIDE, [flip, turn, jitter], [their_flip, their_turn, their_jitter]),
        "crop, flip, RandAugment": (
            256,
            [crop, flip, layers.RandAugment()],
            [their_crop, their_flip, v2.RandAugment(interpolation=BILINEAR)],
        ),
    }


def compare(side: int, steps: list[Any], their_steps: list[Any]) -> dict[str, float]:
    images = np.random.default_rng(0).integers(0, 256, (BATCH, side, side, 3), "uint8")
    planes = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
    ours = layers.Pipeline([*steps, layers.Normalization(mean=255 * MEAN, variance=(255 * DEVIATION) ** 2)])
    theirs = v2.Compose([*their_steps, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, DEVIATION)])
    jobs = {
        "layerkit": lambda: ours(images),
        "by image": lambda: torch.stack([theirs(image) for image in planes]),
        "by batch": lambda: theirs(planes),
    }
    assert jobs["layerkit"]().shape == tuple(jobs["by image"]().permute(0, 2, 3, 1).shape)
    # RandAugment's changes differ in cost, so each turn is long enough to see many.
    return timing.in_turns({name: lambda job=job: timing.seconds_per_call(job, 0.7) for name, job in jobs.items()}, 5)


def main() -> None:
    print("| Images a second | layerkit | torchvision by image | torchvision by batch | Ratio to the faster |")
    print("|---|--:|--:|--:|--:|")
    for name, pipeline in pipelines().items():
        if "".join(sys.argv[1:]) in name:
            ours, *theirs = (BATCH / seconds for seconds in compare(*pipeline).values())
            print(f"| {name} | {ours:.0f} | {theirs[0]:.0f} | {theirs[1]:.0f} | {ours / max(theirs):.2f} |", flush=True)


if __name__ == "__main__":
    main()
