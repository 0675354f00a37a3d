"""What a translated config remembers of its source, for the weights that may follow in another file."""

from dataclasses import dataclass, field
from typing import Any

from layerkit.formats.contents import Writer

BACKENDS = ("tensorflow", "theano", "cntk")
LayerPath = tuple[str, ...]  # the names that lead from the top model to a layer


@dataclass
class Provenance:
    writer: Writer
    backend: str  # the writer's, or an assumption if that is None
    is_backend_given: bool = False  # by the caller
    is_ours: bool = False  # whether layerkit wrote the config
    may_mask: bool = False  # whether any of its layers could make a mask
    data_format: str = "channels_last"  # for the layers that did not record their own
    # The release to convert batch normalisation from: the writer's, or a guess.
    normalization_release: tuple[int, ...] | None = None
    # Each model's layers in the order in which files list their weights.
    layer_order: dict[LayerPath, list[str]] = field(default_factory=dict)
    # The arguments of the layers whose padding depends on the backend: (Theano's, the others').
    paddings: dict[LayerPath, tuple[dict[str, Any], dict[str, Any]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the user, as warnings

    @property
    def is_tf_keras(self) -> bool:
        """From 2.3, Keras itself ran on tf.keras's backend."""
        version, release = self.writer.version or "", self.writer.release or (0,)
        return self.writer.generation == 2 and (
            version.endswith("-tf") or (release >= (2, 3) and self.backend == "tensorflow")
        )


def likely_backend(writer: Writer) -> str:
    """The recorded backend, or the default of that release."""
    if writer.backend:
        return writer.backend
    return "theano" if writer.generation < 2 and (writer.release or (0,)) < (1, 1) else "tensorflow"
