"""How large a model a file may describe. Each limit is checked before the memory is taken."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Limits:
    """Assign to an attribute of `layerkit.saving.limits` to change it for the process."""

    max_weight_bytes: int = 16 * 2**30  # all the arrays of a file
    max_architecture_bytes: int = 2 * 2**30  # all the weights that a config without a file declares
    max_expansion: int = 200  # a file's contents over its size, once the contents pass `SMALL_BYTES`
    max_tensor_size: int = 2**27  # elements in one sample of a tensor between layers
    max_config_bytes: int = 64 * 2**20
    max_objects: int = 200_000  # groups and arrays in a file, or members in an archive
    max_layers: int = 20_000  # layers, and calls of layers, in a config
    max_depth: int = 100  # nesting of a config, or of a file's groups

    def check(self, name: str, what: str, amount: int) -> None:
        if amount > getattr(self, name):
            raise ValueError(
                f"{what} is {amount:,}, over the limit of {getattr(self, name):,}."
                f" If you trust the file, raise layerkit.saving.limits.{name}"
            )


limits = Limits()
SMALL_BYTES = 16 * 2**20


def check_contents(declared_bytes: int, file_bytes: int) -> None:
    """Refuses contents that are too large, in themselves or for the file that claims to hold them."""
    limits.check("max_weight_bytes", "the size in bytes of the declared contents", declared_bytes)
    if declared_bytes > SMALL_BYTES:
        what = f"the ratio of the {declared_bytes:,} bytes declared to the {file_bytes:,} in the file"
        limits.check("max_expansion", what, declared_bytes // max(file_bytes, 1))


def check_structure(config: Any) -> None:
    """Refuses a config that is too deep or too large. YAML's aliases can make a short text either."""
    level, depth, size, layers = [config], 0, 0, 0
    while level:
        depth += 1
        limits.check("max_depth", "the config's nesting", depth)
        containers = [each for each in level if isinstance(each, (dict, list, tuple))]
        size += sum(map(len, containers)) * 8
        limits.check("max_config_bytes", "the config's size in bytes", size)
        for each in containers:
            if isinstance(each, dict):
                layers += sum(len(each[key]) for key in ("layers", "nodes") if isinstance(each.get(key), (list, dict)))
                layers += len(calls[1:]) if isinstance(calls := each.get("inbound_nodes"), list) else 0
        limits.check("max_layers", "the number of layers", layers)
        level = [child for each in containers for child in (each.values() if isinstance(each, dict) else each)]
