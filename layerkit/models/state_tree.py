"""Variables as nested dicts, by the parts of their paths."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from layerkit._common import transaction
from layerkit._common.names import check_choice, suggest
from layerkit.autodiff.variable import Variable
from layerkit.models.training.steps import Stepper


def _groups(model: Stepper) -> dict[str, Sequence[Variable]]:
    return {
        "trainable_variables": model.trainable_variables,
        "non_trainable_variables": model.non_trainable_variables,
        "optimizer_variables": [] if model.optimizer is None else model.optimizer.variables,
        "metrics_variables": model.metrics_variables,
    }


def _by_path(variables: Sequence[Variable]) -> dict[str, Variable]:
    found: dict[str, Variable] = {}
    for variable in variables:
        if found.setdefault(variable.path, variable) is not variable:
            raise ValueError(f"Two variables have the path {variable.path!r}. Give their layers different names")
    return found


def read_state(model: Stepper, value_format: str) -> dict[str, Any]:
    is_numpy = check_choice("value_format", value_format, ("backend_tensor", "numpy_array")) == "numpy_array"
    tree: dict[str, Any] = {}
    for group, variables in _groups(model).items():
        tree[group] = {}
        for path, variable in _by_path(variables).items():
            *folders, name = path.split("/")
            branch = tree[group]
            for folder in folders:
                branch = branch.setdefault(folder, {})
            branch[name] = variable.numpy() if is_numpy else variable.value
    return tree


def _leaves(branch: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in branch.items():
        yield from _leaves(value, f"{prefix}{name}/") if isinstance(value, Mapping) else [(prefix + name, value)]


def assign_state(model: Stepper, tree: Mapping[str, Any]) -> None:
    groups = _groups(model)
    with transaction.Transaction():
        for group, branch in tree.items():
            variables = _by_path(groups[check_choice("key of the state tree", group, tuple(groups))])
            for path, value in _leaves(branch):
                if path not in variables:
                    raise ValueError(f"The model {model.name!r} has no {path!r} in {group}. {suggest(path, variables)}")
                variables[path].assign(value)
