"""Every way in which a signature differs from Keras's: where, which arguments, and why.

"-x": only Keras takes x. "+x": only layerkit does. "x=": its default differs. "x@": its position does.
"""

WINDOWS = "See [Convolution](convolution.md)"
DIFFERENCES = [
    ("layers.*Conv*D layers.*Conv*DTranspose", "+flip_kernel +untie_biases", WINDOWS),
    ("ops.conv ops.conv_transpose ops.depthwise_conv ops.separable_conv", "+flip_kernel", WINDOWS),
    ("layers.MaxPooling*D ops.max_pool", "+ignore_border", WINDOWS),
    ("layers.AveragePooling*D ops.average_pool", "+ignore_border +count_include_pad", WINDOWS),
    (
        "layers.*Conv*D layers.*Conv*DTranspose layers.*Pooling*D layers.Cropping*D layers.UpSampling*D"
        " layers.ZeroPadding*D layers.Add layers.Subtract layers.Multiply layers.Average layers.M??imum layers.Dot"
        " layers.Concatenate layers.Flatten layers.Reshape layers.Permute layers.RepeatVector layers.EinsumDense"
        " layers.Masking layers.Lambda layers.[GLRU]*Normalization layers.*RNN layers.LSTM layers.GRU",
        "+respect_mask",
        "See [Sentences](sentences.md)",
    ),
    ("layers.AveragePooling*D", "pool_size=", "2 by default, as for max pooling; Keras requires it"),
    ("layers.Conv3DTranspose", "data_format@ output_padding@", "In the order of the 1-D and 2-D layers"),
    ("layers.Cropping1D layers.UpSampling1D", "+data_format", "Every layer with steps takes it"),
    ("layers.LayerNormalization", "+rms_scaling", "Older versions of Keras 3 have it"),
    ("layers.SpatialDropout*D", "+noise_shape +activity_regularizer +trainable +autocast", "Those of `Dropout`"),
    ("layers.Layer.add_variable", "-trainable -autocast -regularizer -constraint -layout -name", "Use `add_weight`"),
    ("layers.Layer.compute_output_shape models.Model.compute_output_shape", "+input_shape", "Keras has `*args`"),
    ("models.Model.call", "+inputs +training +mask", "Keras has `*args`"),
    (
        "models.Model models.Sequential",
        "+inputs +outputs +name +activity_regularizer +trainable +dtype +autocast",
        "Keras takes them as `**kwargs`",
    ),
    ("models.Model.build", "input_shape=", "Optional"),
    ("models.Model.*_step", "-state data@", "As under Keras's TensorFlow backend; `state` is JAX's"),
    ("*.load_model models.model_from_json models.Model.load_weights", "+source_backend", "For files of old Keras"),
    ("models.Model.load_weights", "+source_version", "For files of old Keras"),
    ("models.Model.*_weights", "+by_name +objects_to_skip", "Keras takes them as `**kwargs`"),
    ("models.Model.quantize", "-verbose", "There is no report"),
    ("layers.Discretization layers.Pipeline", "+activity_regularizer +autocast +trainable +dtype", "Those of `Layer`"),
    ("layers.*Attention layers.TernaryDense", "+quantization_config +lora_rank +lora_alpha", "Those of `Dense`"),
    ("layers.TextVectorization", "+keras_rules", "See [Preprocessing](preprocessing.md)"),
    ("models.Model.save", "+include_optimizer", "Keras takes it as `**kwargs`"),
    ("models.Model.export", "format=", "ONNX is the only format"),
    ("ops.image.extract_patches", "+fill_mode", "What lies beyond the border"),
    ("datasets.fashion_mnist.load_data", "+path", "See [Data sets](datasets.md)"),
    ("*.pad_sequences", "dtype=", "int32 only where that holds the values"),
    ("wrappers.*", "+random_state", "scikit-learn's way to seed"),
    ("*.text_dataset_from_directory", "+encoding", "The files' encoding"),
    ("KerasTensor", "-record_history name@", "History is always recorded"),
    ("Variable optimizers.Optimizer.add_variable", "-layout name@", "Variables are not split across devices"),
    (
        "*.serialize",
        "+value -activation -constraint -initializer -layer -loss -metric -optimizer -learning_rate_schedule"
        " -regularizer",
        "Pass it by position",
    ),
    ("losses.deserialize", "+config -name", "Pass it by position"),
]
