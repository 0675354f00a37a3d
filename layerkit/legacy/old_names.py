"""The names of Keras 1 and 2 that scripts in the wild use, and what has become of each."""

from typing import Any

from layerkit import losses
from layerkit._common.advice import each


class Reduction:
    """tf.keras's names for the values of a loss's `reduction`."""

    NONE, SUM = "none", "sum"
    AUTO = SUM_OVER_BATCH_SIZE = "sum_over_batch_size"


# These work, and mean what they did. So do the functions in `backend.py`.
ALIASES: dict[str, Any] = {
    **each(
        "abs all any binary_crossentropy cast categorical_crossentropy cos dot dtype elu equal exp greater"
        " greater_equal less less_equal log logsumexp max maximum mean min minimum ndim not_equal one_hot ones_like"
        " prod reshape round shape sigmoid sign sin softmax softplus softsign sparse_categorical_crossentropy square"
        " squeeze stack std sum tanh tile transpose var zeros_like",
        "ops.{}",
        "backend.",
    ),
    "backend.pow": "ops.power",
    "backend.int_shape": "ops.shape",
    "backend.permute_dimensions": "ops.transpose",
    "backend.name_scope": "name_scope",
    "backend.flatten": "ops.ravel",
    "backend.repeat_elements": "ops.repeat",
    "backend.eval": "backend.get_value",
    "losses.Reduction": Reduction,
    **{
        f"{module}.{spelling}": f"losses.{name}"
        for module in ("losses", "metrics")
        for short, name in losses._ABBREVIATIONS.items()
        for spelling in (short, short.upper())
    },
    **{f"optimizers.{name.lower()}": f"optimizers.{name}" for name in ("RMSprop", "Adagrad", "Adadelta", "Nadam")},
    "mixed_precision.LossScaleOptimizer": "optimizers.LossScaleOptimizer",
    "models.Input": "layers.Input",
    "constraints.maxnorm": "constraints.MaxNorm",
    "constraints.nonneg": "constraints.NonNeg",
    "constraints.unitnorm": "constraints.UnitNorm",
    "regularizers.l1l2": "regularizers.L1L2",
}

# Modules of Keras 1 and 2, and the one that has their names now.
MERGED_MODULES = {
    **each(
        "core convolutional convolutional_recurrent pooling recurrent recurrent_v2 embeddings normalization"
        " normalization.batch_normalization normalization.layer_normalization advanced_activations noise local merge"
        " merging wrappers regularization rnn preprocessing experimental experimental.preprocessing",
        "layers",
        "layers.",
    ),
    **each("np_utils generic_utils data_utils vis_utils visualize_util layer_utils image_utils", "utils", "utils."),
    **each("legacy experimental", "optimizers", "optimizers."),
    **each("engine engine.training engine.sequential engine.network", ""),
    **each("topology base_layer input_layer input_spec", "layers", "engine."),
    **each("tensorflow_backend theano_backend common", "backend", "backend."),
    "legacy.preprocessing": "preprocessing",  # which pickles of Keras 3's Tokenizer name
    **each("image sequence text", "preprocessing.{}", "legacy.preprocessing."),
    "experimental": "optimizers.schedules",
    "objectives": "losses",
    "initializations": "initializers",
}

REPLACED = {
    "wrappers.scikit_learn": "wrappers.SKLearnClassifier or wrappers.SKLearnRegressor",
    "utils.multi_gpu_model": "one process for each GPU, with layerkit.distribution",
    "utils.HDF5Matrix": "the h5py dataset itself",
    "models.Graph": "the functional API: Model(inputs, outputs)",
    "layers.Merge": "Concatenate, Add, Multiply, Average, Maximum or Dot",
    "layers.TimeDistributedDense": "Dense, which acts on the last axis",
    "layers.ThresholdedReLU": "ReLU(threshold=theta)",
    **each("RandomHeight RandomWidth", "RandomZoom, which keeps the size", "layers."),
    "layers.Deconvolution2D": "Conv2DTranspose",
    "layers.CuDNNLSTM": "LSTM",
    "layers.CuDNNGRU": "GRU",
    "layers.AtrousConvolution1D": "Conv1D with dilation_rate",
    "layers.AtrousConvolution2D": "Conv2D with dilation_rate",
    **each("Highway MaxoutDense", "a Layer subclass of your own, made of Dense layers", "layers."),
    "regularizers.activity_l1": "activity_regularizer=L1(...)",
    "regularizers.activity_l2": "activity_regularizer=L2(...)",
    "losses.cosine_proximity": "losses.cosine_similarity",
    "backend.placeholder": "Input",
    "backend.function": "Model(inputs, outputs).predict_on_batch",
    "backend.gradients": "GradientTape",
    "backend.rnn": "layers.RNN or ops.scan",
    "backend.ctc_decode": "ops.ctc_decode",
    "backend.map_fn": "ops.map",
    "backend.conv2d_transpose": "ops.conv_transpose",
    "backend.depthwise_conv2d": "ops.depthwise_conv",
    "backend.separable_conv2d": "ops.separable_conv",
    "backend.image_dim_ordering": "backend.image_data_format",
    "backend.set_image_dim_ordering": "backend.set_image_data_format",
    **each("learning_phase set_learning_phase in_train_phase", "the argument `training` of a call", "backend."),
    **each("get_session set_session", "nothing: there is no session, and LAYERKIT_DEVICE picks the GPU", "backend."),
}
