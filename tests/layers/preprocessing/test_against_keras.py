"""Configs go both ways between Keras and layerkit, and what is not random agrees."""

import json

import numpy as np
import pytest

import layerkit
from tests.layers.cases import assert_close
from tests.layers.preprocessing.table import IMAGE, TOKENS
from tests.support import require

keras = require("keras")
RNG = np.random.default_rng(0)
STARTS = RNG.uniform(0, 20, (2, 2, 5, 2))
ONE, OTHER = np.concatenate([STARTS, STARTS + RNG.uniform(1, 20, STARTS.shape)], -1).astype("float32")
SETTINGS = [RNG.uniform(-reach, reach, 2).astype("float32") for reach in (90, 0.3, 0.3, 2, 30, 30)]
FORMATS = layerkit.layers.preprocessing.images.boxes.FORMATS


@pytest.mark.parametrize("case", [c for c in IMAGE + TOKENS if "keras_rules" not in c.arguments], ids=lambda c: c.name)
def test_configs_go_both_ways(case):
    require("tensorflow")
    for source, target in ((layerkit, keras), (keras, layerkit)):
        described = json.loads(
            json.dumps(
                keras.saving.serialize_keras_object(case.layer(keras))
                if source is keras
                else layerkit.layers.serialize(case.layer())
            )
        )
        assert type(target.layers.deserialize(described)).__name__ == case.name


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Equalization", {"bins": 100}),
        ("ContrastLimitedAdaptiveHistogramEqualization", {"tile_grid_size": (3, 4), "clip_limit": 9}),
        ("RandomColorDegeneration", {"factor": (0.3, 0.3)}),
        ("RandomGaussianBlur", {"factor": (1, 1), "kernel_size": 5, "sigma": (0.7, 0.7)}),
    ],
)
def test_one_image(name, arguments):
    x = np.random.default_rng(0).integers(0, 200, (1, 17, 13, 3)).astype("float32")
    assert_close(*(getattr(f.layers, name)(**arguments)(x) for f in (layerkit, keras)), 2e-5)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *[("convert_format", (ONE, *pair, 30, 50)) for pair in zip(FORMATS * 2, sorted(FORMATS * 2), strict=True)],
        # With both an angle and shear_x, Keras's matrix has a wrong sign and changes areas.
        ("affine_transform", (ONE, *SETTINGS[:4], np.zeros(2), SETTINGS[5], 30, 50)),
        ("affine_transform", (ONE, np.zeros(2), *SETTINGS[1:5], np.zeros(2), 30, 50, 0.2, 0.9)),
        ("crop", (ONE, 3, 5, 10, 12)),
        ("pad", (ONE, 3, 5)),
        ("encode_box_to_deltas", (ONE, OTHER, "xyxy", "xywh", "center_xywh", [1, 2, 3, 4])),
        ("decode_deltas_to_boxes", (ONE, OTHER / 30, "xyxy", "rel_yxyx", "center_yxhw", [1, 2, 3, 4], (30, 50, 3))),
        ("compute_iou", (ONE, OTHER[0], "xyxy")),
        ("compute_iou", (ONE - 25, OTHER - 20, "yxyx", True, -2)),
        ("compute_ciou", (ONE, OTHER, "xywh")),
    ],
)
def test_boxes(name, arguments):
    assert_close(*(getattr(f.utils.bounding_boxes, name)(*arguments) for f in (layerkit, keras)), 2e-5)


def test_decibels():
    sound = np.random.default_rng(0).standard_normal(3000).astype("float32")
    assert_close(
        *(f.layers.MelSpectrogram(512, 200, 400, top_db=30, ref_power=2)(sound) for f in (layerkit, keras)), 1e-4
    )
