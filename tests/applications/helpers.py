"""Networks with random weights, and the oracles that run them."""

import functools
import importlib.metadata
import importlib.util

import numpy as np

import layerkit
from tests.support import require


@functools.cache
def require_timm():
    torch = require("torch")
    require("safetensors")
    has_vision = importlib.util.find_spec("torchvision")
    if has_vision and "+cpu" in torch.__version__ and "+cpu" not in importlib.metadata.version("torchvision"):
        # torchvision's wheel is built for CUDA. Beside this PyTorch it cannot declare two ops that its import needs.
        for name in "nms", "qnms":
            torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    return require("timm")


def photographs(height, width):
    """The two that come with scikit-learn."""
    image = require("PIL.Image")
    pictures = require("sklearn.datasets").load_sample_images().images
    return np.stack([np.asarray(image.fromarray(each).resize((width, height))) for each in pictures]).astype("float32")


def as_timm_input(model, pixels):
    x = (pixels / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    return require("torch").tensor(x.transpose(0, 3, 1, 2), dtype=require("torch").float32)


def timm_output(model, pixels, method="forward"):
    with require("torch").no_grad():
        return getattr(model.eval(), method)(as_timm_input(model, pixels)).numpy()


def random_checkpoint(folder, architecture, pixels, **arguments):
    """Saves and returns a network of timm's in which every tensor matters, with statistics that suit the pixels."""
    timm, torch = require_timm(), require("torch")
    torch.manual_seed(0)
    model = timm.create_model(architecture, **arguments)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 1 or name.endswith(("token", "pos_embed")):
                weight.uniform_(0.3, 0.9) if name.endswith(("weight", "gamma")) else weight.normal_(0, 0.3)
            else:
                weight.normal_(0, (1.5 / weight[0].numel()) ** 0.5)
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        model.train()(as_timm_input(model, pixels))
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.running_var += 0.02  # so that a channel that is nearly constant does not magnify rounding
    timm.models.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model.eval()


def check_onnx(model, pixels, expected, folder, tolerance):
    require("onnx")
    model.export(folder / "model.onnx")
    session = require("onnxruntime").InferenceSession(folder / "model.onnx")
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: pixels})[0], expected, atol=tolerance)


def lively_weights(model, x):
    """Random weights that all matter, with statistics that let the signal through."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if len(shape := weight.shape) > 1:
            weight.assign(rng.standard_normal(shape, "float32") * (2 / np.prod(shape[:-1])) ** 0.5)
        elif shape:
            weight.assign(
                rng.uniform(0.6, 1, shape) if weight.name in ("gamma", "variance") else rng.normal(0, 0.2, shape)
            )
    norms = [layer for layer in model.layers if isinstance(layer, layerkit.layers.BatchNormalization)]
    for layer in norms:
        layer.momentum = 0.0
    model(x, training=True)
    for layer in norms:
        layer.moving_variance.assign(layer.moving_variance * 1.1 + 1e-3)
    return model.get_weights()
