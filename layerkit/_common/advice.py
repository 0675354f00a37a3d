"""What to tell someone who uses an argument or an attribute that Keras has, or had, and layerkit does not."""

from typing import TYPE_CHECKING, Any

PAGE = "docs/coming-from-keras.md"
LACKING = f"is a part of Keras that layerkit does not have. {PAGE} lists what is absent"


def each(names: str, value: str, prefix: str = "") -> dict[str, str]:
    """Rows of a table that share a value, in which `{}` stands for the name."""
    return {prefix + name: value.format(name) for name in names.split()}


ATTRIBUTES = {
    **{f"Model.{name}_generator": f"{name}, which takes generators" for name in ("fit", "evaluate", "predict")},
    "Model.predict_classes": "predict(x).argmax(-1), or for a sigmoid output predict(x) > 0.5",
    "Model.predict_proba": "predict",
    "Model.reset_states": "reset_state() on each stateful layer",
    "Layer.add_metric": "a metrics.Mean kept as an attribute, and call its update_state",
    "Layer.add_update": "assign on the variable",
    "Layer.get_output_at": "what that call of the layer returned, or output",
    "Layer.get_input_at": "what that call of the layer was given, or input",
    "Optimizer.minimize": "GradientTape and apply_gradients",
    "Optimizer.get_updates": "update_step",
    "Optimizer.get_weights": "variables",
}

# Of Keras 3's.
LACKING_ATTRIBUTES = (
    "Model.stateless_compute_loss", "Model.make_train_function",
)  # fmt: skip

ARGUMENTS = {
    "lr": "learning_rate",
    "decay": "learning_rate=optimizers.schedules.InverseTimeDecay(rate, 1, decay)",
    "nb_epoch": "epochs",
    "samples_per_epoch": "steps_per_epoch, which counts batches",
    "nb_val_samples": "validation_steps, which counts batches",
    "show_accuracy": 'compile(metrics=["accuracy"])',
    **each(
        "workers nb_worker use_multiprocessing pickle_safe max_queue_size max_q_size", "a utils.PyDataset's options"
    ),
    **each("sample_weight_mode class_mode", "nothing: it follows from the data's shape"),
    "period": "save_freq, which counts batches",
    "input": "inputs",
    "output": "outputs",
    "border_mode": "padding",
    "dim_ordering": 'data_format, which is "channels_last" for "tf" and "channels_first" for "th"',
    **each("subsample subsample_length stride", "strides"),
    "atrous_rate": "dilation_rate",
    "nb_filter": "filters",
    **each("nb_row nb_col filter_length", "kernel_size"),
    "pool_length": "pool_size",
    "output_dim": "units",
    "init": "kernel_initializer, or in Embedding embeddings_initializer",
    "inner_init": "recurrent_initializer",
    "inner_activation": "recurrent_activation",
    "bias": "use_bias",
    "p": "rate",
    "sigma": "stddev",
    "dropout_W": "dropout",
    "dropout_U": "recurrent_dropout",
    **{
        f"{letter}_{kind}": f"{weight}_{kind}"
        for letter, weight in (("W", "kernel"), ("U", "recurrent"), ("b", "bias"))
        for kind in ("regularizer", "constraint")
    },
}

_BY_PATH = {
    **{path: f"{path} is from an old Keras. Use {replacement}" for path, replacement in ATTRIBUTES.items()},
    **{path: f"{path} {LACKING}" for path in LACKING_ATTRIBUTES},
}
_NAMES = {path.partition(".")[2] for path in _BY_PATH}


class Advising:
    """Makes the error for an absent attribute of Keras's say what to use in its place."""

    __slots__ = ()

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name in _NAMES and not hasattr(type(self), name):
                for base in type(self).__mro__:
                    if message := _BY_PATH.get(f"{base.__name__}.{name}"):
                        raise AttributeError(message)
            return object.__getattribute__(self, name)  # raises Python's own error, or that of a property
