"""`from_pretrained`'s arguments, files and errors, on a tiny checkpoint that is written by hand."""

import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import layerkit as keras
from layerkit.applications import decode_predictions, from_pretrained
from tests.support import ROOT, require

safetensors = require("safetensors.numpy")

PIXELS = np.random.default_rng(0).uniform(0, 255, (2, 16, 20, 3)).astype("float32")
CONFIG = {
    "architecture": "resnet18",
    "num_classes": 3,
    "label_names": ["cat", "dog", "éléphant"],
    "model_args": {"layers": [0], "channels": [64], "drop_rate": 0.1},  # the stem alone
    "pretrained_cfg": {"input_size": [3, 16, 20], "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4], "num_classes": 1000},
}
SHAPES = {"conv1.weight": (64, 3, 7, 7), "fc.weight": (3, 64), "fc.bias": (3,)}
SHAPES |= {f"bn1.{name}": (64,) for name in ("weight", "bias", "running_mean", "running_var")}
# Sixteenths, which every type of float holds exactly.
TENSORS = {
    name: np.random.default_rng(0).integers(-8, 8, shape).astype("float32") / 16 for name, shape in SHAPES.items()
}
TENSORS |= {"bn1.running_var": np.full(64, 64, "float32"), "bn1.num_batches_tracked": np.array(7)}


def write(folder, tensors=None, **config):
    """A tensor that is None is left out."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    tensors = {name: value for name, value in (TENSORS | (tensors or {})).items() if value is not None}
    safetensors.save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "checkpoint")


def test_the_top_is_pooling_and_the_classifier(folder):
    features = from_pretrained(folder, include_top=False)
    assert features.input_shape == (None, None, None, 3)
    pooled = features(PIXELS).numpy().mean((1, 2))
    logits = pooled @ TENSORS["fc.weight"].T + TENSORS["fc.bias"]
    for arguments, expected in [
        ({"include_top": False, "pooling": "avg"}, pooled),
        ({"classes": 0}, pooled),
        ({"classifier_activation": None, "classes": 3}, logits),
        ({}, np.exp(logits) / np.exp(logits).sum(1, keepdims=True)),
    ]:
        model = from_pretrained(str(folder), **arguments)
        np.testing.assert_allclose(model(PIXELS), expected, atol=1e-5)
    assert model.input_shape == (None, 16, 20, 3)
    best = logits[0].argmax()
    assert decode_predictions(logits, 1, model.class_names)[0][0][:2] == (best, CONFIG["label_names"][best])


def test_other_classes_get_a_new_classifier_on_the_same_base(folder):
    model = from_pretrained(folder, classes=5)
    assert (model.output_shape, model.class_names) == ((None, 5), None)
    assert model.get_layer("fc").kernel.numpy().std() > 0
    np.testing.assert_array_equal(model.get_layer("conv1").kernel, TENSORS["conv1.weight"].transpose(2, 3, 1, 0))


def test_channels_first(folder):
    expected = from_pretrained(folder, include_top=False)(PIXELS).numpy()
    keras.config.set_image_data_format("channels_first")
    try:
        found = from_pretrained(folder, include_top=False, input_shape=(3, 16, 20))(PIXELS.transpose(0, 3, 1, 2))
    finally:
        keras.config.set_image_data_format("channels_last")
    np.testing.assert_allclose(found, expected.transpose(0, 3, 1, 2), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float64", "bfloat16"])
def test_other_floats_give_the_same(folder, tmp_path, dtype):
    floats = {name: value for name, value in TENSORS.items() if value.ndim}
    if dtype == "bfloat16":
        halves = {name: (value.view("uint32") >> 16).astype("uint16") for name, value in floats.items()}
        data = safetensors.save(halves)
        end = 8 + int.from_bytes(data[:8], "little")
        header = data[8:end].replace(b'"U16"', b'"BF16"')
        (write(tmp_path) / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data[end:])
    else:
        write(tmp_path, {name: value.astype(dtype) for name, value in floats.items()})
    np.testing.assert_array_equal(from_pretrained(tmp_path)(PIXELS), from_pretrained(folder)(PIXELS))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_an_editor_saves_it(folder, encoding):
    (folder / "config.json").write_text(json.dumps(CONFIG, ensure_ascii=False, indent=1), encoding, newline="\r\n")
    assert from_pretrained(folder).class_names == CONFIG["label_names"]


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("---\ntags:\n- timm\nlicense: cc-by-nc-4.0\n---\n# Model", "cc-by-nc-4.0"),
        ("\ufeff---\r\nlicense: 'mit'\r\n---\r\n", "mit"),
        ("---\nlicense: other\nlicense_name: research-only\n---\n", "research-only"),
        ("---\nlicense:\n- mit\n- cc0-1.0\ntags: []\n---\n", "mit, cc0-1.0"),
        ("# Model\nlicense: mit\n", None),
        (None, None),
    ],
)
def test_the_licence_is_the_cards(folder, card, expected):
    if card is not None:
        (folder / "README.md").write_bytes(card.encode())
    assert from_pretrained(folder).license == expected


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        ({"bn1.running_var": None}, {}, "'bn1.running_var' is missing"),
        ({"conv1.bias": np.zeros(64, "float32")}, {}, "unused tensors: 'conv1.bias'"),
        ({"fc.weight": np.zeros((64, 3), "float32")}, {}, r"'fc.weight' to have the shape \(3, 64\), got \(64, 3\)"),
        ({"fc.bias": np.zeros(3, "int8")}, {}, "'fc.bias' to hold floats"),
        ({}, {"architecture": "swin_tiny_patch4_window7_224"}, "Unknown architecture 'swin_tiny.*ConvNeXt"),
        ({}, {"architecture": "resnet51q"}, "Unknown architecture"),
        ({}, {"architecture": None, "model_type": "vit"}, "transformers library"),
        ({}, {"pretrained_cfg": {"input_size": [3, 8, 8]}}, "has no 'mean'"),
        ({}, {"pretrained_cfg": CONFIG["pretrained_cfg"] | {"std": [1, 1]}}, "each of 3 channels"),
        ({}, {"model_args": {"output_stride": 8}}, "not supported.*output_stride"),
        ({}, {"model_args": {"layers": 4}}, "not supported.*layers"),
        ({}, {"model_args": {"layers": [10**12] * 4, "channels": [10**9] * 4}}, "is missing"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, tensors, config, message):
    with pytest.raises(ValueError, match=message):
        from_pretrained(write(tmp_path, tensors, **config))
    assert keras.layers.Dense(2)(np.ones((1, 3))).shape == (1, 2), "later layers make their own weights"


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_named(folder, name, share):
    os.truncate(folder / name, int((folder / name).stat().st_size * share))
    with pytest.raises(ValueError, match=f"{name} is (truncated|not the config)"):
        from_pretrained(folder)


def test_a_pickle_is_never_read(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match=r"no model\.safetensors.*never read"):
        from_pretrained(folder)
    with pytest.raises(NotADirectoryError, match="is no folder"):
        from_pretrained(folder / "pytorch_model.bin")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pooling": "mean", "include_top": False}, "pooling 'mean'"),
        ({"pooling": "token", "include_top": False}, "pooling 'token'"),
        ({"input_shape": (16, 16, 1)}, r"\(height, width, 3\).*grey"),
        ({"input_shape": (3, 16, 16)}, r"\(height, width, 3\)"),
        ({"input_shape": 16}, "input_shape"),
        ({"classes": -1}, "classes"),
    ],
)
def test_a_bad_argument_is_named(folder, arguments, message):
    with pytest.raises(ValueError, match=message):
        from_pretrained(folder, **arguments)


def test_without_the_extra_the_error_names_it(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(ImportError, match=r"layerkit\[pretrained\]"):
        from_pretrained(folder)


def test_a_name_downloads_once_with_progress_and_then_needs_no_server(folder, tmp_path):
    require("huggingface_hub")
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            file = folder / self.path.rpartition("/")[2]
            is_there = self.path.startswith("/timm/tiny.one/") and file.is_file()
            data = file.read_bytes() if is_there else b""
            self.send_response(200 if is_there else 404)
            headers = (
                {"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": "a" * 40}
                if is_there
                else {"X-Error-Code": "RepoNotFound"}
            )
            for header in (headers | {"Content-Length": len(data)}).items():
                self.send_header(*header)
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    script = """
import sys
from layerkit.applications import from_pretrained
for name in sys.argv[1:]:
    try: print(from_pretrained(name).license)
    except OSError as error: print(repr(error))
"""
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path / "cache"), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        environment["no_proxy"] = "127.0.0.1"

        def run(*names):
            command = [sys.executable, "-c", script, *names]
            return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)

        first = run("timm/absent.one", "timm/tiny.one", "tiny.one")
        server.shutdown()
    assert "'timm/absent.one' is not a folder" in first.stdout and first.stdout.endswith("mit\nmit\n")
    assert "model.safetensors: 100%" in first.stderr
    assert "config.json" not in "".join(asked).partition("README.md")[2], "the second load asks nothing"
    cached, other = run("hf-hub:timm/tiny.one", "timm/other.one").stdout.splitlines()
    assert cached == "mit" and "not in the cache, and it could not be downloaded" in other
