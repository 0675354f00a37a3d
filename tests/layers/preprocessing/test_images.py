"""Masks, boxes and labels follow their images, and each change is what an independent reference gives."""

import colorsys

import numpy as np
import pytest

from layerkit import Input, Sequential, layers, saving, utils
from layerkit.layers.preprocessing import pieces
from layerkit.utils import bounding_boxes
from tests.layers.cases import assert_close, randomize
from tests.layers.preprocessing.table import IMAGE
from tests.support import require

HEIGHT, WIDTH, COUNT = 40, 56, 6
RGB = np.random.default_rng(0).integers(0, 256, (3, 12, 10, 3)).astype("float32")
CONSTANT = {"fill_mode": "constant", "interpolation": "nearest", "seed": 1}
MOVERS = {
    "RandomFlip": {"seed": 1},
    "RandomTranslation": {"height_factor": 0.4, "width_factor": 0.4, **CONSTANT},
    "RandomRotation": {"factor": (0.25, 0.25), **CONSTANT},
    "RandomRotation by any angle": {"factor": 0.1, **CONSTANT},
    "RandomZoom": {"height_factor": 0.4, "width_factor": 0.3, **CONSTANT},
    "RandomShear": {"x_factor": 0.15, "y_factor": 0.1, **CONSTANT},
    "RandomPerspective": {"factor": (1, 1), "scale": 0.6, "interpolation": "nearest", "seed": 1},
    "RandomElasticTransform": {"factor": (0.7, 0.7), "scale": (1, 1), **CONSTANT},
    "RandomCrop": {"height": 25, "width": 31, "seed": 1},
    "CenterCrop": {"height": 15, "width": 21},
    "Resizing": {"height": 30, "width": 70, "interpolation": "nearest"},
    "Resizing cropped": {"height": 33, "width": 20, "interpolation": "nearest", "crop_to_aspect_ratio": True},
    "Resizing padded": {"height": 50, "width": 30, "interpolation": "nearest", "pad_to_aspect_ratio": True},
    "CutMix": {"seed": 1},
    "Mosaic": {"seed": 1},
}
every_mover = pytest.mark.parametrize("name", MOVERS)


def mover(name, **more):
    return getattr(layers, name.split()[0])(**MOVERS[name], **more)


def scene():
    """Each image has a rectangle of a class of its own, its box, and a box of padding."""
    corners = np.array([[14 + 2 * i, 10 + i, 28 + 3 * i, 24 + i] for i in range(COUNT)], "float32")
    masks = np.zeros((COUNT, HEIGHT, WIDTH), "uint8")
    for index, (left, top, right, bottom) in enumerate(corners.astype(int)):
        masks[index, top:bottom, left:right] = index + 1
    boxes = {
        "boxes": np.stack([corners, np.zeros_like(corners)], 1),
        "labels": np.array([[i + 1, -1] for i in range(COUNT)]),
    }
    return masks, boxes


def assert_boxes_fit(masks, found, slack):
    for mask, corners, labels in zip(masks, np.array(found["boxes"]), np.array(found["labels"]), strict=True):
        for label in range(1, COUNT + 1):
            rows, columns = np.nonzero(mask == label)
            own = corners[labels == label]
            if len(rows) and len(own):
                around = [*own[:, :2].min(0), *own[:, 2:].max(0)]
                assert (
                    np.abs(np.subtract(around, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])).max()
                    <= slack
                )
            else:
                assert not len(rows) and (own[:, 2:] - own[:, :2]).min(1, initial=9).max(initial=0) <= slack


@every_mover
@pytest.mark.parametrize("key", ["segmentation_masks", "depth", "labels"])
@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_masks_follow(name, key, data_format):
    masks, axis = scene()[0], 1 if data_format == "channels_first" else -1
    images = np.expand_dims(masks, axis)
    for given, pictures in ((masks, images), (images, images), (masks[0], images[0])):
        result = mover(name, data_format=data_format)({"images": pictures, key: given})
        assert result[key].dtype == "uint8" and result[key].ndim == given.ndim
        assert_close(np.squeeze(np.array(result[key])), np.squeeze(np.array(result["images"])), 0)


@every_mover
@pytest.mark.parametrize("written", ["xyxy", "rel_yxyx", "center_xywh"])
def test_boxes_follow(name, written):
    masks, boxes = scene()
    given = {
        "images": masks[..., None],
        "bounding_boxes": bounding_boxes.convert_format(boxes, "xyxy", written, HEIGHT, WIDTH),
    }
    result = mover(name, bounding_box_format=written)(given)
    images = result["images"].numpy()[..., 0]
    found = bounding_boxes.convert_format(result["bounding_boxes"], written, "xyxy", *images.shape[1:])
    is_exact = name in (
        "RandomFlip",
        "RandomRotation",
        "RandomCrop",
        "CenterCrop",
        "CutMix",
        "Mosaic",
        "RandomElasticTransform",
    )
    assert_boxes_fit(
        images, found, 1e-3 if is_exact else 1.5 if "angle" in name or "Shear" in name or "Persp" in name else 0.51
    )
    assert not found["boxes"].numpy()[:, 1].any() and (found["labels"].numpy()[:, 1] == -1).all()


@pytest.mark.parametrize("seed", range(12))
def test_masks_and_boxes_follow_rand_augment(seed):
    masks, boxes = scene()
    layer = layers.RandAugment(num_ops=1, factor=0.2, seed=seed, bounding_box_format="xyxy")
    result = layer({"images": masks[..., None], "segmentation_masks": masks, "bounding_boxes": boxes})
    assert_boxes_fit(result["segmentation_masks"].numpy(), result["bounding_boxes"], 1.5)


def test_aug_mix_moves_nothing_under_a_mask():
    rows = np.zeros((4, 8, 8, 1))
    rows[:, :, 4:] = 200
    layer = layers.AugMix(factor=(1, 1), all_ops=False, seed=0)
    for _ in range(5):
        result = layer({"images": rows, "segmentation_masks": rows})
        assert not np.diff(result["images"].numpy().reshape(4, 8, 2, 4), axis=-1).any()
    assert any(np.diff(layer(rows).numpy().reshape(4, 8, 2, 4), axis=-1).any() for _ in range(5))


@pytest.mark.parametrize(
    "layer",
    [
        layers.RandomTranslation((0.5, 0.5), 0, "constant", fill_value=128),
        layers.Resizing(12, 4, pad_to_aspect_ratio=True, fill_value=128),
    ],
)
def test_the_fill_of_an_image_is_no_class(layer):
    result = layer({"images": RGB, "segmentation_masks": np.ones((3, 12, 10, 1), "uint8")})
    assert np.unique(result["segmentation_masks"]).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["MixUp", "CutMix", "Mosaic"])
def test_a_label_has_the_shares_of_its_image(name):
    labels = np.eye(8, dtype="int32")
    result = getattr(layers, name)(seed=0)({"images": np.ones((8, 9, 7, 8)) * labels[:, None, None], "labels": labels})
    assert_close(result["labels"], result["images"].numpy().mean((1, 2)), 1e-6)
    assert (result["labels"].numpy() != labels).any()


def test_mix_up_invents_no_class():
    masks, boxes = scene()
    given = {"images": masks[..., None], "segmentation_masks": masks * 2.0, "bounding_boxes": boxes}
    result = layers.MixUp(2, seed=0, bounding_box_format="xyxy")(given)
    for mask, labels in zip(
        result["segmentation_masks"].numpy(), result["bounding_boxes"]["labels"].numpy(), strict=True
    ):
        assert set(np.unique(mask) / 2) <= {0, *labels} and len(labels) == 4


def test_lists_of_boxes_are_padded_and_padding_is_dropped_first():
    boxes = {
        "boxes": [[[0, 0, 2, 2]], [], [[20, 20, 30, 30], [1, 1, 2, 2], [2, 2, 3, 3]]],
        "labels": [[4], [], [5, 6, 7]],
    }
    steps = [layers.CenterCrop(12, 10, bounding_box_format="xyxy"), layers.MaxNumBoundingBoxes(2)]
    result = layers.Pipeline(steps)({"images": RGB, "bounding_boxes": boxes})["bounding_boxes"]
    assert result["labels"].tolist() == [[4, -1], [-1, -1], [6, 7]] and result["boxes"][2, 1].tolist() == [2, 2, 3, 3]


@pytest.mark.parametrize("container", [layers.Pipeline, Sequential])
def test_a_dict_goes_through_a_row_of_layers(container):
    masks, boxes = scene()
    row = container([mover(name, bounding_box_format="xyxy") for name in ("RandomFlip", "Mosaic", "RandomCrop")])
    result = row(
        {"images": masks[..., None], "segmentation_masks": masks, "bounding_boxes": boxes, "labels": np.eye(COUNT)}
    )
    assert_close(result["segmentation_masks"], result["images"].numpy()[..., 0], 0)
    assert result["bounding_boxes"]["boxes"].shape == (COUNT, 8, 4)


@pytest.mark.parametrize(
    ("layer", "more", "message"),
    [
        (layers.RandomCrop(4, 4), {"segmentation_masks": np.ones((3, 6, 5, 1))}, "fit images"),
        (layers.RandomFlip(), {"segmentation_masks": np.ones((1, 12, 10, 1))}, "fit images"),
        (layers.RandomFlip(), {"boxes": np.ones((3, 1, 4))}, "cannot make 'boxes' follow"),
        (layers.RandomFlip(), {"keypoints": np.ones((3, 1, 2))}, "cannot make 'keypoints' follow"),
        (layers.RandomFlip(bounding_box_format="xyxy"), {"bounding_boxes": np.ones((3, 1, 4))}, "a dict of 'boxes'"),
        (
            layers.RandomFlip(bounding_box_format="xyxy"),
            {"bounding_boxes": {"boxes": np.ones((3, 4)), "labels": np.ones(3)}},
            "for 3 images",
        ),
        (layers.MixUp(), {"labels": np.arange(3)}, "cannot mix class numbers"),
        (layers.CutMix(), {"labels": np.ones((3, 1), "int32")}, "cannot mix class numbers"),
        (layers.RandomErasing(fill_value=(1, 2)), {}, "each of 3 channels"),
    ],
)
def test_refused(layer, more, message):
    with pytest.raises(ValueError, match=message):
        layer({"images": RGB, **more})


def through_hsv(change):
    return np.apply_along_axis(
        lambda pixel: colorsys.hsv_to_rgb(*change(*colorsys.rgb_to_hsv(*pixel))), -1, RGB.astype(float)
    )


@pytest.mark.parametrize("shift", [0, -100])
def test_hue_and_saturation(shift):
    ends = (shift, 255 + shift)
    for level in (0, 0.3, 0.5, 0.7):
        expected = through_hsv(lambda h, s, v, level=level: (h, min(s * level / (1 - level), 1), v))
        assert_close(layers.RandomSaturation((level, level), ends)(RGB + shift), expected + shift, 1e-5)
    turned = layers.RandomHue((0.4, 0.4), ends, seed=0)(RGB + shift).numpy() - shift
    ways = [through_hsv(lambda h, s, v, turn=turn: ((h + turn) % 1, s, v)) for turn in (0.2, -0.2)]
    assert np.min([np.abs(turned - way).max((1, 2, 3)) for way in ways], 0).max() < 1e-3


def test_each_image_is_equalized_on_its_own():
    x = np.concatenate([RGB // 4, RGB, np.full_like(RGB, 9)])
    y = layers.Equalization((0, 1))(x / 255).numpy() * 255
    for image, found in zip(
        x.transpose(0, 3, 1, 2).reshape(-1, 120), y.transpose(0, 3, 1, 2).reshape(-1, 120), strict=True
    ):
        ranks = (image[:, None] >= image).sum(1) - (image == image.min()).sum()
        assert_close(found, np.round(ranks * 255 / ranks.max()) if ranks.max() else image, 1e-6)


def test_sharpness_and_posterization_are_pillows():
    pillow, enhance, image_ops = (require(f"PIL.{name}") for name in ("Image", "ImageEnhance", "ImageOps"))
    image = pillow.fromarray(RGB[0].astype("uint8"))
    assert_close(
        layers.RandomPosterization(3, (0, 1))(RGB[0] / 255) * 255, np.array(image_ops.posterize(image, 3), float), 1e-6
    )
    found = layers.RandomSharpness((0.8, 0.8))(RGB[0]).numpy()
    assert np.abs(found - np.array(enhance.Sharpness(image).enhance(1.6)))[1:-1, 1:-1].max() < 1.5


@pytest.mark.parametrize("case", IMAGE, ids=lambda case: case.name)
def test_pieces_give_what_the_whole_batch_does(case, monkeypatch):
    def result():
        utils.set_random_seed(0)
        randomize(model := case.model())
        return model(x, training=True)

    x = case.arrays(5)
    whole = result()
    monkeypatch.setattr(pieces, "_samples_at_once", lambda x, values: 2)
    assert_close(result(), whole, 1e-6)


def test_a_model_with_every_augmentation_trains_and_reloads(tmp_path):
    last = [case for case in IMAGE if case.is_random and "data_format" not in case.arguments]
    steps = [case.layer() for case in last] + [layers.RandAugment(), layers.AugMix(), layers.RandomErasing()]
    model = Sequential([Input((12, 10, 3)), layers.Pipeline(steps), layers.Flatten(), layers.Dense(1)])
    model.compile("sgd", "mse")
    model.optimizer.learning_rate = 0
    assert len(set(model.fit(RGB, np.ones(3), epochs=6, shuffle=False, verbose=0).history["loss"])) == 6
    model.save(tmp_path / "m.keras")
    assert_close(saving.load_model(tmp_path / "m.keras")(RGB, training=True), model(RGB, training=True), 0)
