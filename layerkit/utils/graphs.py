"""Questions about symbolic tensors."""

from typing import Any

from layerkit.autodiff.symbolic import KerasTensor


def is_keras_tensor(x: Any) -> bool:
    """Whether this is a symbolic tensor, of the kind from which functional models are built.

    Args:
        x: Anything.

    Examples:
        >>> from layerkit import utils
        >>> utils.is_keras_tensor(layers.Input((3,))), utils.is_keras_tensor(ops.ones(3))
        (True, False)
    """
    return isinstance(x, KerasTensor)


def get_source_inputs(tensor: Any) -> Any:
    """A list of the inputs from which a symbolic tensor is computed.

    Args:
        tensor: The tensor. Anything that is not symbolic is returned as it is.

    Examples:
        >>> from layerkit import utils
        >>> [x.shape for x in utils.get_source_inputs(layers.Dense(1)(layers.Input((3,))) + layers.Input((1,)))]
        [(None, 3), (None, 1)]
    """
    if not is_keras_tensor(tensor):
        return tensor
    inputs, visited, waiting = [], set(), [tensor]
    while waiting:
        if id(x := waiting.pop()) not in visited:
            visited.add(id(x))
            if x.node is None or not x.node.input_tensors:
                inputs.append(x)
            else:
                waiting += reversed(x.node.input_tensors)
    return inputs
