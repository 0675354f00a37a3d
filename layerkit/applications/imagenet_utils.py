"""Pixels as Keras's networks expect them, and ImageNet's classes by name."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit._common.settings import floatx, image_data_format
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.tf_graphs import is_being_traced

__all__ = ["preprocess_input", "decode_predictions"]

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# What is subtracted from the pixels, and what they are then divided by.
_MODES: dict[str, tuple[Any, Any]] = {
    "caffe": ((103.939, 116.779, 123.68), 1.0),
    "tf": (127.5, 127.5),
    "torch": (np.multiply(MEAN, 255), np.multiply(STD, 255)),
}


def preprocess_input(x: Any, data_format: str | None = None, mode: str = "caffe") -> Any:
    """Prepares pictures for a network of Keras's. As there, a NumPy array of floats is written over: pass a copy.

    Args:
        x: An RGB picture or a batch of them, with pixels from 0 to 255, as an array or a tensor.
        data_format: "channels_last" or "channels_first"; by default the global setting.
        mode: "caffe" for BGR less ImageNet's means, "tf" for -1 to 1, or "torch" for ImageNet's z-scores.

    Examples:
        >>> from layerkit.applications import imagenet_utils
        >>> imagenet_utils.preprocess_input(np.array([[[0, 127.5, 255]]]), mode="tf").tolist()
        [[[-1.0, 0.0, 1.0]]]
    """
    constants = _MODES[check_choice("mode", mode, _MODES)]
    data_format = check_choice("data_format", data_format or image_data_format(), ("channels_last", "channels_first"))
    is_last = data_format == "channels_last"
    if isinstance(x, (Tensor, KerasTensor)) or is_being_traced(x):
        x = x if "float" in str(x.dtype) else ops.cast(x, floatx())
    else:
        x = x if isinstance(x, np.ndarray) and x.flags.writeable else np.array(x)
        x = x if x.dtype.kind == "f" else x.astype(floatx())
    axis = -1 if is_last else -3
    if mode != "tf" and (len(x.shape) < -axis or x.shape[axis] not in (3, None)):
        raise ValueError(f"Expected RGB pictures, with 3 channels along axis {axis}, got shape {tuple(x.shape)}")
    if mode == "caffe":
        x = x[..., ::-1] if is_last else x[..., ::-1, :, :]
    shape = (3,) if is_last else (3, 1, 1)
    mean, scale = (np.reshape(each, shape).tolist() if np.ndim(each) else each for each in constants)
    if not isinstance(x, np.ndarray):
        return x - mean if mode == "caffe" else (x - mean) / scale
    x -= np.asarray(mean, x.dtype)
    x /= np.asarray(scale, x.dtype)
    return x


def _preprocessor(name: str, mode: str | None, summary: str, family: str, black: list[int]) -> Callable[..., Any]:
    def prepare(x: Any, data_format: str | None = None) -> Any:
        return x if mode is None else preprocess_input(x, data_format, mode)

    prepare.__name__, prepare.__qualname__ = "preprocess_input", name  # pickle finds it by the second
    prepare.__doc__ = f"""{summary}{" A NumPy array of floats is written over, as in Keras." if mode else ""}

    Examples:
        >>> from layerkit.applications import {family}
        >>> {family}.preprocess_input(np.zeros((1, 1, 3))).round().astype(int).tolist()
        [[{black}]]
    """
    return shares_arguments(preprocess_input)(prepare)


# Each family's `preprocess_input` is one of these.
to_centred_bgr = _preprocessor(
    "to_centred_bgr", "caffe", "Turns RGB to BGR, less ImageNet's means.", "vgg16", [-104, -117, -124]
)
to_unit_range = _preprocessor("to_unit_range", "tf", "Scales pixels to between -1 and 1.", "xception", [-1, -1, -1])
to_z_scores = _preprocessor(
    "to_z_scores", "torch", "Scales pixels by ImageNet's means and deviations.", "densenet", [-2, -2, -2]
)
unchanged = _preprocessor(
    "unchanged", None, "Returns its input, since this network scales pixels itself.", "convnext", [0, 0, 0]
)


@functools.cache
def _imagenet_classes() -> list[tuple[str, ...]]:
    lines = Path(__file__).with_name("imagenet_classes.txt").read_text("utf-8").splitlines()
    return [tuple(line.split()) for line in lines if not line.startswith("#")]


def decode_predictions(
    preds: Any, top: int = 5, class_names: Sequence[str] | None = None
) -> list[list[tuple[Any, ...]]]:
    """For each picture, its likeliest classes as `(WordNet ID, name, score)`, the best first. Nothing is downloaded.

    Args:
        preds: A batch of probabilities or logits, `(pictures, classes)`.
        top: How many classes to give for each picture.
        class_names: The classes in order, if they are not ImageNet's 1,000. Each one's index then stands for its ID.

    Examples:
        >>> from layerkit import applications
        >>> applications.decode_predictions(np.eye(1000)[[281]], top=1)
        [[('n02123045', 'tabby', 1.0)]]
    """
    scores, top = ops.convert_to_numpy(preds), checks.integer("top", top)
    classes = _imagenet_classes() if class_names is None else list(enumerate(class_names))
    if scores.ndim != 2 or scores.shape[1] != len(classes):
        advice = ". For other classes than ImageNet's, pass class_names" if class_names is None else ""
        raise ValueError(
            f"Expected a batch of predictions of shape (pictures, {len(classes)}), got {scores.shape}{advice}"
        )
    best = np.argsort(-scores.astype("float64"), kind="stable")[:, :top]
    return [[(*classes[at], float(row[at])) for at in indices] for row, indices in zip(scores, best, strict=True)]
