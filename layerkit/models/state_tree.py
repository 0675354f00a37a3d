"""Variables as nested dicts, by the parts of their paths."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from layerkit._common import transaction
from layerkit._common.names import check_choice, suggest
from layerkit.autodiff.variable import Variable
from layerkit.models.training.steps import Stepper

Paths = list[tuple[str, Variable]]


def _groups(model: Stepper) -> dict[str, Paths]:
    def under_their_names(owners: Sequence[Any]) -> Paths:
        return [(f"{owner.name}/{each.path}", each) for owner in owners for each in owner.variables]

    return {
        "trainable_variables": [(each.path, each) for each in model.trainable_variables],
        "non_trainable_variables": [(each.path, each) for each in model.non_trainable_variables],
        "optimizer_variables": under_their_names([] if model.optimizer is None else [model.optimizer]),
        "metrics_variables": under_their_names(model.metrics),
    }


def _by_path(variables: Paths) -> dict[str, Variable]:
    found: dict[str, Variable] = {}
    for path, variable in variables:
        if found.setdefault(path, variable) is not variable:
            raise ValueError(f"Two variables have the path {path!r}. Give their layers different names")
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
