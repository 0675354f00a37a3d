"""The names of Keras 1 and 2 that scripts in the wild use, and what has become of each."""

from typing import Any

from layerkit import losses, ops
from layerkit._common.settings import floatx


def _each(names: str, value: str, prefix: str = "") -> dict[str, str]:
    return {prefix + name: value.format(name) for name in names.split()}


def _set_value(x: Any, value: Any) -> None:
    x.assign(value)


def _get_value(x: Any) -> Any:
    return ops.convert_to_numpy(x)[()]


def _constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Any:
    tensor = ops.convert_to_tensor(value, dtype or floatx())
    if shape is None:
        return tensor
    return ops.reshape(tensor, shape) if tensor.ndim else ops.broadcast_to(tensor, shape)


def _sqrt(x: Any) -> Any:
    return ops.sqrt(ops.maximum(x, 0))


# These work, and mean what they did.
ALIASES: dict[str, Any] = {
    **_each(
        "abs all any binary_crossentropy cast categorical_crossentropy clip cos dtype elu equal exp greater"
        " greater_equal less less_equal log max maximum mean min minimum ndim not_equal one_hot ones_like prod reshape"
        " round shape sigmoid sign sin softmax softplus softsign sparse_categorical_crossentropy square squeeze"
        " stack std stop_gradient sum tanh tile transpose var zeros_like",
        "ops.{}",
        "backend.",
    ),
    "backend.pow": "ops.power",
    "backend.int_shape": "ops.shape",
    "backend.permute_dimensions": "ops.transpose",
    "backend.constant": _constant,
    "backend.sqrt": _sqrt,
    "backend.relu": "activations.relu",
    "backend.random_normal": "random.normal",
    "backend.random_uniform": "random.uniform",
    "backend.eval": _get_value,
    "backend.get_value": _get_value,
    "backend.set_value": _set_value,
    **{
        f"{module}.{spelling}": f"losses.{name}"
        for module in ("losses", "metrics")
        for short, name in losses._ABBREVIATIONS.items()
        for spelling in (short, short.upper())
    },
    **{f"optimizers.{name.lower()}": f"optimizers.{name}" for name in ("RMSprop", "Adagrad", "Adadelta", "Nadam")},
    "models.Input": "layers.Input",
    "constraints.maxnorm": "constraints.MaxNorm",
    "constraints.nonneg": "constraints.NonNeg",
    "constraints.unitnorm": "constraints.UnitNorm",
    "regularizers.l1l2": "regularizers.L1L2",
    "utils.np_utils": "utils",
}

# Modules whose names are now in another.
MERGED_MODULES = {
    **_each(
        "core convolutional pooling recurrent embeddings normalization advanced_activations noise local merge wrappers"
        " experimental",
        "layers",
        "layers.",
    ),
    **_each("np_utils generic_utils data_utils vis_utils visualize_util layer_utils", "utils", "utils."),
    **_each("legacy experimental", "optimizers", "optimizers."),
    "engine": "layers",
    "objectives": "losses",
    "initializations": "initializers",
    "backend.tensorflow_backend": "backend",
}

_IMAGE_LOADING = (
    "utils.image_dataset_from_directory to read files, and layers such as Rescaling, RandomFlip, RandomRotation,"
    " RandomTranslation and RandomZoom in the model to augment"
)

REPLACED = {
    **_each("ImageDataGenerator DirectoryIterator NumpyArrayIterator", _IMAGE_LOADING, "preprocessing.image."),
    "preprocessing.sequence.TimeseriesGenerator": "utils.timeseries_dataset_from_array",
    "preprocessing.text": "layers.TextVectorization in place of Tokenizer and one_hot",
    "wrappers.scikit_learn": "wrappers.SKLearnClassifier or wrappers.SKLearnRegressor",
    "utils.multi_gpu_model": "one process for each GPU, with layerkit.distribution",
    "utils.HDF5Matrix": "the h5py dataset itself",
    "models.Graph": "the functional API: Model(inputs, outputs)",
    "layers.Merge": "Concatenate, Add, Multiply, Average, Maximum or Dot",
    "layers.TimeDistributedDense": "Dense, which acts on the last axis",
    "layers.ThresholdedReLU": "ReLU(threshold=theta)",
    "layers.Deconvolution2D": "Conv2DTranspose",
    "layers.CuDNNLSTM": "LSTM",
    "layers.CuDNNGRU": "GRU",
    "layers.AtrousConvolution1D": "Conv1D with dilation_rate",
    "layers.AtrousConvolution2D": "Conv2D with dilation_rate",
    **_each("Highway MaxoutDense", "a Layer subclass of your own, made of Dense layers", "layers."),
    "regularizers.activity_l1": "activity_regularizer=L1(...)",
    "regularizers.activity_l2": "activity_regularizer=L2(...)",
    "losses.Reduction": 'the strings "sum_over_batch_size", "sum" and "none"',
    "losses.cosine_proximity": "losses.cosine_similarity",
    "backend.argmax": "ops.argmax(x, axis=-1)",
    "backend.argmin": "ops.argmin(x, axis=-1)",
    "backend.concatenate": "ops.concatenate(tensors, axis=-1)",
    "backend.expand_dims": "ops.expand_dims(x, axis=-1)",
    "backend.repeat": "layers.RepeatVector",
    "backend.repeat_elements": "ops.repeat",
    "backend.flatten": "ops.ravel",
    "backend.batch_flatten": "layers.Flatten",
    "backend.batch_dot": "ops.einsum or ops.matmul",
    "backend.l2_normalize": "ops.normalize",
    "backend.gather": "ops.take(x, indices, axis=0)",
    "backend.switch": "ops.where",
    "backend.reverse": "ops.flip",
    "backend.bias_add": "x + bias",
    "backend.cast_to_floatx": "ops.cast(x, backend.floatx())",
    "backend.variable": "Variable, or in a layer add_weight",
    "backend.placeholder": "Input",
    "backend.function": "Model(inputs, outputs).predict_on_batch",
    "backend.gradients": "GradientTape",
    "backend.rnn": "layers.RNN or ops.scan",
    "backend.dropout": "random.dropout",
    "backend.ctc_batch_cost": "losses.CTC or ops.ctc_loss",
    "backend.pool2d": "ops.max_pool or ops.average_pool",
    "backend.image_dim_ordering": "backend.image_data_format",
    "backend.set_image_dim_ordering": "backend.set_image_data_format",
    **_each("conv1d conv2d conv3d", "ops.conv", "backend."),
    **_each("learning_phase set_learning_phase in_train_phase", "the argument `training` of a call", "backend."),
    **_each("get_session set_session", "nothing: there is no session, and LAYERKIT_DEVICE picks the GPU", "backend."),
}
