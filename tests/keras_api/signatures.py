"""Compares the signatures of what both libraries have."""

import functools
import inspect

import layerkit
from layerkit._common import nest
from layerkit._common.checks import constructor_parameters
from layerkit.legacy.lookup import keras_names

CLASSES_WITH_METHODS = (
    "layers.Layer", "models.Model", "models.Sequential", "optimizers.Optimizer", "metrics.Metric", "losses.Loss",
    "callbacks.Callback", "utils.PyDataset", "Variable",
)  # fmt: skip


def find(package, path):
    return functools.reduce(lambda owner, name: getattr(owner, name, None), filter(None, path.split(".")), package)


def is_there(module, name):
    if module == "wrappers":  # asking for one would import scikit-learn
        return name in layerkit.wrappers.__all__
    return (module, name) != ("", "legacy") and hasattr(find(layerkit, module), name)  # ours is another thing


def shared_paths():
    """Each class and function that both have, once, under its own name."""
    paths = [f"{module}.{name}".lstrip(".") for module, names in keras_names().items() for name in names]
    paths = [path for path in paths if is_there(*path.rpartition(".")[::2])]
    paths += [f"{path}.load_data" for path in paths if path.startswith("datasets.")]
    found = {}
    for path in sorted(paths, key=_preference):
        if callable(value := find(layerkit, path)):
            found.setdefault(value, path)
    return sorted(found.values())


def _preference(path):
    is_alias = path.split(".")[-1] != getattr(find(layerkit, path), "__name__", None)
    return is_alias, abs(path.count(".") - 1), path


def shared_methods(keras):
    found = {}
    for path in CLASSES_WITH_METHODS:
        for name in dir(find(keras, path)):
            ours, theirs = (getattr(find(package, path), name, None) for package in (layerkit, keras))
            if not name.startswith("_") and callable(ours) and callable(theirs):
                found.setdefault(getattr(ours, "__func__", ours), f"{path}.{name}")
    return sorted(found.values())


def parameters(value):
    """The named parameters with their defaults, and those that can be given by position."""
    is_class = inspect.isclass(value)
    direct = inspect.signature(value.__init__ if is_class else value).parameters
    every = constructor_parameters(value) if is_class else direct
    named = {
        name: each.default for name, each in every.items() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }
    named.pop("self", None)
    return named, [name for name, each in direct.items() if name != "self" and each.kind is each.POSITIONAL_OR_KEYWORD]


def differences(ours, theirs):
    """ "-x": only Keras takes x. "+x": only we do. "x=": its default differs. "x@": its position does."""
    (our_defaults, our_order), (their_defaults, their_order) = ours, theirs
    # What a Keras class passes on to its private base is no part of its API, so only what it names itself counts.
    found = [f"-{name}" for name in their_order if name not in our_defaults]
    found += [f"+{name}" for name in our_defaults if name not in their_defaults]
    for name, default in their_defaults.items():
        # Default names are worked out in the constructors, and the tests against Keras compare the results.
        if name in our_defaults and name != "name" and _plain(our_defaults[name]) != _plain(default):
            found.append(f"{name}=")
        if name in our_order and name in their_order and our_order.index(name) != their_order.index(name):
            found.append(f"{name}@")
    return found


def _plain(default):
    """`(1, 1)` and `1` are the same default."""
    values = set(nest.flatten(default))
    return values if len(values) == 1 else nest.flatten(default)
