import io

import numpy as np
import pytest

from layerkit import utils
from tests.support import require

Image = require("PIL.Image")
PIXELS = np.random.default_rng(0).integers(0, 256, (9, 14, 4), np.uint8)
ORANGE, GREY = (255, 128, 0), (100, 100, 100)


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, *ORANGE])
    image.info["transparency"] = bytes([0, 200])
    return image


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.PNG", Image.new("L", (4, 4), 100), GREY),
        ("grey and alpha.png", Image.new("LA", (4, 4), (100, 7)), GREY),
        ("one bit.bmp", Image.new("1", (4, 4), 1), (255, 255, 255)),
        ("16 bits.png", Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)), GREY),
        ("16 bits.tif", Image.fromarray(np.full((4, 4), 100 * 257, ">u2")), GREY),
        ("palette.png", palette(), ORANGE),
        ("rgba.png", Image.new("RGBA", (4, 4), (*ORANGE, 9)), ORANGE),
        ("cmyk.JPG", Image.new("CMYK", (4, 4), (0, 127, 255, 0)), ORANGE),
        ("橙 é.Jpeg", Image.new("RGB", (4, 4), GREY), GREY),
    ],
)
def test_every_kind_of_image_has_its_colour(tmp_path, name, image, colour):
    image.save(tmp_path / name, quality=100) if "jp" in name.lower() else image.save(tmp_path / name)
    (batch,) = utils.image_dataset_from_directory(tmp_path, None, image_size=4)
    for values in (batch[0], utils.img_to_array(utils.load_img(tmp_path / name))):
        np.testing.assert_array_equal(values, np.full((4, 4, 3), colour))


def test_16_bit_grey_is_kept_by_load_img_and_scaled_in_a_dataset(tmp_path):
    utils.save_img(tmp_path / "a.png", np.full((4, 4, 1), 100 * 257), scale=False)
    assert utils.img_to_array(utils.load_img(tmp_path / "a.png", "grayscale", (2, 2))).max() == 100 * 257
    (batch,) = utils.image_dataset_from_directory(tmp_path, None, color_mode="grayscale", image_size=4)
    np.testing.assert_array_equal(batch, np.full((1, 4, 4, 1), 100))


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(utils.load_img(tmp_path / "a.png", "rgba"), np.rot90(PIXELS, -1))


def test_damaged_exif_data_is_passed_over_but_floats_are_refused(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(utils.load_img(tmp_path / "a.png", "rgba"), PIXELS)
    Image.new("F", (4, 4), 0.5).save(tmp_path / "depth.tif")
    with pytest.raises(ValueError, match=r"depth\.tif.*floats"):
        utils.load_img(tmp_path / "depth.tif")


@pytest.mark.parametrize("kept", [0, 5, 200])
def test_a_broken_file_is_named(tmp_path, kept):
    Image.fromarray(PIXELS).save(path := tmp_path / "broken.png")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"broken\.png"):
        list(utils.image_dataset_from_directory(tmp_path, None))


def test_saving(tmp_path):
    utils.save_img(stream := io.BytesIO(), PIXELS.transpose(2, 0, 1), "channels_first", "png", scale=False)
    np.testing.assert_array_equal(utils.load_img(stream, "rgba"), PIXELS)
    with pytest.warns(UserWarning, match="alpha"):
        utils.save_img(tmp_path / "a.jpg", PIXELS)
    assert np.asarray(utils.array_to_img([[[-5, 300, 7]]], scale=False)).tolist() == [[[0, 255, 7]]]
    for bad in (PIXELS[0], PIXELS[..., :2], PIXELS * np.nan):
        with pytest.raises(ValueError, match="x must"):
            utils.array_to_img(bad)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_against_keras(tmp_path):
    theirs = require("keras").utils
    Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    for options in (
        ("rgb", (5, 6)),
        ("grayscale", (20, 7), "bicubic", True),
        ("rgba", (4, 11, 4), "lanczos", True),
    ):
        arrays = [each.img_to_array(each.load_img(path, *options), "channels_first") for each in (utils, theirs)]
        np.testing.assert_array_equal(*arrays, strict=True)
    for x in (PIXELS / 7 - 3, PIXELS[..., :1] / 9):
        np.testing.assert_array_equal(utils.array_to_img(x), theirs.array_to_img(x))
    np.testing.assert_allclose(utils.normalize(PIXELS[0] // 200, 0, 1), theirs.normalize(PIXELS[0] // 200, 0, 1))
