import io

import numpy as np
import pytest

import layerkit as keras
from layerkit import utils
from tests.data.helpers import linear_model
from tests.support import require
from tests.utils.helpers import full_disk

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


def deep(folder, values, dtype, **options):
    Image.fromarray(np.array(values, dtype)).save(path := folder / "deep.tif", **options)
    return path


def in_a_dataset(folder, size):
    (batch,) = utils.image_dataset_from_directory(folder, None, color_mode="rgba", image_size=size)
    assert (batch[..., 3].numpy() == 255).all()
    return batch[0, ..., 0].numpy()


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "int32"])
def test_deep_pictures_resize_to_their_means(tmp_path, dtype):
    path = deep(tmp_path, [[1000, 3000, 60000, 50000]], dtype)
    assert np.asarray(utils.load_img(path, "grayscale", (1, 2), "box")).tolist() == [[2000, 55000]]


def test_dim_16_bit_pictures_lose_nothing(tmp_path):
    path = deep(tmp_path, [[0, 1, 200]], "uint16")
    np.testing.assert_allclose(in_a_dataset(tmp_path, (1, 3)) * 257, [[0, 1, 200]], 1e-6)
    with pytest.raises(ValueError, match=r"deep\.tif would be all black"):
        utils.load_img(path)
    with pytest.raises(ValueError, match="cannot hold"):
        utils.img_to_array(utils.load_img(path, "grayscale"), dtype="int8")


def test_16_bits_where_white_is_zero(tmp_path):
    deep(tmp_path, [[0, 65535]], "uint16", tiffinfo={262: 0})
    assert in_a_dataset(tmp_path, (1, 2)).tolist() == [[255, 0]]


@pytest.mark.parametrize("values", [[0, 200], [-900, -100], [300, 900], [100_000, 2**24 + 1]])
def test_32_bit_pictures_keep_their_values_or_are_refused(tmp_path, values):
    path = deep(tmp_path, [values], "int32")
    assert np.asarray(utils.load_img(path, "grayscale")).tolist() == [values]
    for read in lambda: in_a_dataset(tmp_path, (1, 2)), lambda: np.asarray(utils.load_img(path))[..., 0]:
        if values == [0, 200]:
            assert read().tolist() == [values]
        else:
            with pytest.raises(ValueError, match=r"deep\.tif.*grayscale"):
                read()


def test_large_values_are_saved_whole_or_refused(tmp_path):
    utils.save_img(tmp_path / "a.tif", [[[2**24 + 1]]], scale=False)
    assert np.asarray(utils.load_img(tmp_path / "a.tif", "grayscale")).item() == 2**24 + 1
    for name, value in ("a.png", 2**16), ("a.gif", 300), ("a.unknown", 1):
        with pytest.raises(ValueError, match=r"cannot hold|suffix"):
            utils.save_img(tmp_path / name, [[[value]]], scale=False)


def history():
    require("matplotlib.pyplot")
    (result := keras.callbacks.History()).on_epoch_end(0, {"loss": 1})
    return result


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", lambda path: utils.save_img(path, PIXELS)),
        ("a.jpg", lambda path: utils.save_img(path, PIXELS[..., :3])),
        ("a.bmp", lambda path: utils.save_img(path, PIXELS[..., :3])),
        ("a.dot", lambda path: utils.plot_model(linear_model(), path)),
        ("a.svg", lambda path: history().plot(to_file=path)),
    ],
)
def test_a_full_disk_leaves_the_older_picture(tmp_path, name, write):
    write(path := tmp_path / name)
    before = path.read_bytes()
    with full_disk(100), pytest.raises(OSError, match=name):
        write(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before
