"""For every patch of one image, finds the best patch of another by normalised cross-correlation, as one convolution.

The patches of the first image are the filters. The images are mosaics of Fashion-MNIST's clothes.
"""

import numpy as np

import layerkit as keras
from layerkit import ops


def match(image, other, size):
    """For each `size` x `size` patch of `image`: the row and column of its best match in `other`, and the score.

    The images are `(height, width, channels)`. A patch of one flat colour correlates 0 with everything.
    """
    patches = ops.image.extract_patches(image, size, strides=1)
    filters = ops.normalize(patches - ops.mean(patches, -1, keepdims=True), epsilon=1e-4)
    kernel = ops.reshape(ops.moveaxis(filters, -1, 0), (size, size, image.shape[-1], -1))
    # The filters sum to zero, so the other image's patches need no centring, only dividing by their spread.
    spread = ops.std(ops.image.extract_patches(other, size, strides=1), -1, keepdims=True) * patches.shape[-1] ** 0.5
    scores = ops.conv(other[None], kernel)[0] / ops.maximum(spread, 1e-2)
    by_patch = ops.reshape(scores, (-1, *patches.shape[:2]))
    places = np.stack(np.unravel_index(ops.argmax(by_patch, 0).numpy(), scores.shape[:2]), -1)
    return places, ops.max(by_patch, 0).numpy()


def mosaic(images, side):
    return np.block([[images[row * side + column] for column in range(side)] for row in range(side)])[
        ..., None
    ] / np.float32(255)


def main(side=3, size=9):
    _, (clothes, _) = keras.datasets.fashion_mnist.load_data()
    image, other = mosaic(clothes, side), mosaic(clothes[side * side :], side)

    _, scores = match(image, other, size)
    print(f"Among other clothes, {scores.size} patches found matches with a mean correlation of {scores.mean():.3f}.")

    # Where the answer is known: a moved copy with less contrast, more light and some noise.
    moved = np.pad(image, [(5, 0), (3, 0), (0, 0)]) * 0.5 + 0.3
    moved += np.random.default_rng(0).normal(0, 0.01, moved.shape)
    places, scores = match(image, moved, size)
    is_right = (places - np.moveaxis(np.indices(scores.shape), 0, -1) == (5, 3)).all(-1)
    has_detail = ops.std(ops.image.extract_patches(image, size, strides=1), -1).numpy() > 0.05
    found = is_right[has_detail].mean()
    print(f"In a moved, faded and noisy copy, {found:.1%} of the {has_detail.sum()} patches with detail were found.")
    return found


if __name__ == "__main__":
    main()
