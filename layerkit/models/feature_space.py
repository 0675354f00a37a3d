"""FeatureSpace: from the columns of a table to a network's input."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from layerkit import layers, ops
from layerkit._common import checks
from layerkit._common.config import Configurable, register_built_in
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.layers.base.calling import blaming, outside_graphs
from layerkit.layers.preprocessing.adapting import host_array
from layerkit.layers.preprocessing.encoding import Binning
from layerkit.layers.preprocessing.vocabulary import VocabularyLayer
from layerkit.models.model import Model
from layerkit.ops.basic.core import as_tensor

Number = float  # `FeatureSpace.float` hides the type


@register_built_in
class Feature(Configurable):
    """A column's type, the layer that it goes through, and whether the result stays as it is or becomes one-hot."""

    def __init__(self, dtype: str, preprocessor: layers.Layer, output_mode: str) -> None:
        self.dtype, self.preprocessor = dtype, preprocessor
        self.output_mode = check_choice("output_mode", output_mode, ("int", "one_hot", "float"))


@register_built_in
class Cross(Configurable):
    """The hashed combination of several features."""

    def __init__(self, feature_names: Sequence[str], crossing_dim: Any, output_mode: str = "one_hot") -> None:
        self.feature_names, self.crossing_dim = tuple(feature_names), checks.integer("crossing_dim", crossing_dim)
        self.name = "_X_".join(self.feature_names)
        self.output_mode = check_choice("output_mode", output_mode, ("int", "one_hot"))


def _named(name: str | None) -> dict[str, Any]:
    return {"name": name and f"{name}_preprocessor"}


def _learns(layer: layers.Layer) -> bool:
    if isinstance(layer, layers.Normalization):
        return layer._given is None
    if isinstance(layer, layers.Discretization):
        return layer.num_bins is not None
    return not layer._was_given_tokens if isinstance(layer, VocabularyLayer) else hasattr(layer, "adapt")


def _tables(data: Any) -> Iterator[Any]:
    """A dict or a data frame whole, or else each of a dataset's, without its targets."""
    for batch in [data] if hasattr(data, "keys") or not isinstance(data, Iterable) else data:
        if not hasattr(table := batch[0] if isinstance(batch, tuple) else batch, "keys"):
            raise ValueError(f"adapt expects a dict of columns, or a dataset of them, got {type(table).__name__}")
        yield table


@register_built_in
class FeatureSpace(Model):
    """Encodes a dict of columns as one vector for each row, or as a dict of them. Call `adapt` first.

    Args:
        features: For each column a name, "float", "float_normalized", "float_rescaled", "float_discretized",
            "integer_categorical", "string_categorical", "integer_hashed" or "string_hashed"; or what the class method
            of that name gives, or `feature`.
        output_mode: "concat", in the order of the sorted names and then the crosses, or "dict".
        crosses: Tuples of the names of features to combine, or what `cross` gives.
        crossing_dim: The number of bins of a cross that is given as a tuple.
        hashing_dim: That of a hashed feature that is given by name.
        num_discretization_bins: That of a discretized one.

    Examples:
        >>> from layerkit.utils import FeatureSpace
        >>> space = FeatureSpace({"age": "float_normalized", "pet": "string_categorical"})
        >>> space.adapt({"age": [20, 40], "pet": ["cat", "cat"]})
        >>> space({"age": 50, "pet": "cat"}).tolist()
        [2.0, 0.0, 1.0]
    """

    def __init__(
        self,
        features: Mapping[str, Any],
        output_mode: str = "concat",
        crosses: Iterable[Any] | None = None,
        crossing_dim: int | None = 32,
        hashing_dim: int = 32,
        num_discretization_bins: int = 32,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, autocast=False)
        if not isinstance(features, Mapping) or not features:
            raise ValueError(f"features must be a dict with at least one column, got {features!r}")
        self.output_mode = check_choice("output_mode", output_mode, ("concat", "dict"))
        self.crossing_dim, self.hashing_dim = crossing_dim, hashing_dim
        self.num_discretization_bins = num_discretization_bins
        self.features = {key: self._feature_for(key, kind) for key, kind in features.items()}
        self.crosses = [each if isinstance(each, Cross) else Cross(each, crossing_dim) for each in crosses or ()]
        for key in (key for cross in self.crosses for key in cross.feature_names):
            check_choice("feature in crosses", key, self.features)
        self.preprocessors: dict[str, Any] = {key: feature.preprocessor for key, feature in self.features.items()}
        self.crossers = {
            cross.name: layers.HashedCrossing(cross.crossing_dim, name=cross.name) for cross in self.crosses
        }
        self._ends: tuple[dict[str, KerasTensor], Any] | None = None
        if not any(map(_learns, self.preprocessors.values())):
            self._connect_ends()

    def _feature_for(self, key: str, kind: Any) -> Feature:
        if isinstance(kind, Feature):
            return kind
        sizes = {"float_discretized": self.num_discretization_bins}
        sizes |= dict.fromkeys(("integer_hashed", "string_hashed"), self.hashing_dim)
        others = "float", "float_normalized", "float_rescaled", "integer_categorical", "string_categorical"
        make = getattr(self, check_choice(f"kind of the feature {key!r}", kind, (*others, *sizes)))
        return make(sizes[kind], name=key) if kind in sizes else make(name=key)

    # The kinds of feature.

    @classmethod
    def feature(cls, dtype: str, preprocessor: layers.Layer, output_mode: str) -> Feature:
        """A column that goes through a layer of yours. `output_mode` is "int", "one_hot" or "float"."""
        return Feature(dtype, preprocessor, output_mode)

    @classmethod
    def cross(cls, feature_names: Sequence[str], crossing_dim: int, output_mode: str = "one_hot") -> Cross:
        """The combination of several categorical features, in `crossing_dim` bins."""
        return Cross(feature_names, crossing_dim, output_mode)

    @classmethod
    def float(cls, name: str | None = None) -> Feature:
        """Numbers as they are."""
        return cls.float_rescaled(name=name)

    @classmethod
    def float_rescaled(cls, scale: Number = 1.0, offset: Number = 0.0, name: str | None = None) -> Feature:
        """Numbers through `Rescaling`."""
        return Feature("float32", layers.Rescaling(scale, offset, **_named(name)), "float")

    @classmethod
    def float_normalized(cls, name: str | None = None) -> Feature:
        """Numbers through `Normalization`."""
        return Feature("float32", layers.Normalization(**_named(name)), "float")

    @classmethod
    def float_discretized(
        cls, num_bins: int | None, bin_boundaries: Any = None, output_mode: str = "one_hot", name: str | None = None
    ) -> Feature:
        """Numbers through `Discretization`."""
        return Feature("float32", layers.Discretization(bin_boundaries, num_bins, **_named(name)), output_mode)

    @classmethod
    def integer_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Integers through `IntegerLookup`."""
        return Feature("int64", layers.IntegerLookup(max_tokens, num_oov_indices, **_named(name)), output_mode)

    @classmethod
    def string_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Strings through `StringLookup`."""
        return Feature("string", layers.StringLookup(max_tokens, num_oov_indices, **_named(name)), output_mode)

    @classmethod
    def integer_hashed(cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None) -> Feature:
        """Integers through `Hashing`."""
        return Feature("int64", layers.Hashing(num_bins, **_named(name)), output_mode)

    @classmethod
    def string_hashed(cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None) -> Feature:
        """Strings through `Hashing`."""
        return Feature("string", layers.Hashing(num_bins, **_named(name)), output_mode)

    # Learning and encoding.

    def adapt(self, dataset: Any, verbose: int = 1) -> None:
        """Learns from a dict of columns, a data frame, or a dataset of dicts. It holds those columns in memory."""
        with blaming(self):
            parts: dict[str, list[np.ndarray]] = {
                key: [] for key, layer in self.preprocessors.items() if _learns(layer)
            }
            for table in _tables(dataset):
                for key, arrays in parts.items():
                    arrays.append(self._column(host_array(self._entry(table, key))))
            for key, arrays in parts.items():
                self.preprocessors[key].adapt(np.concatenate(arrays) if arrays else [])
            self._connect_ends()

    @staticmethod
    def _entry(table: Any, key: str) -> Any:
        if key not in table:
            raise ValueError(f"expected the feature {key!r}, got only {list(table)}")
        return table[key]

    @staticmethod
    def _column(x: Any) -> Any:
        return x[(..., *[None] * (2 - x.ndim))] if x.ndim < 2 else x

    def _connect_ends(self) -> None:
        specs: dict[str, Feature | Cross] = {**self.features, **{cross.name: cross for cross in self.crosses}}
        self._encoders = {}
        for key, layer in (self.preprocessors | self.crossers).items():
            if specs[key].output_mode == "one_hot":
                if not isinstance(layer, (Binning, VocabularyLayer)) or layer.output_mode != "int":
                    raise ValueError(f"output_mode='one_hot' needs a layer that gives ids, got {layer!r} for {key!r}")
                self._encoders[key] = layers.CategoryEncoding(layer._depth())
            elif specs[key].output_mode == "int" and self.output_mode == "concat":
                raise ValueError(f"output_mode='concat' cannot join ids, got output_mode='int' for {key!r}")
        inputs = {key: layers.Input((1,), dtype=feature.dtype, name=key) for key, feature in self.features.items()}
        self._ends, self.built = (inputs, self._encode(inputs)), True

    def _encode(self, columns: Mapping[str, Any]) -> Any:
        found = {key: self.preprocessors[key](columns[key]) for key in sorted(self.features)}
        for cross in sorted(self.crosses, key=lambda cross: cross.name):
            found[cross.name] = self.crossers[cross.name]([found[key] for key in cross.feature_names])
        encoded = {key: self._encoders[key](x) if key in self._encoders else x for key, x in found.items()}
        return encoded if self.output_mode == "dict" else ops.concatenate(list(encoded.values()), -1)

    def _adapted_ends(self) -> tuple[dict[str, KerasTensor], Any]:
        if self._ends is None:
            raise ValueError(f"{self.name!r} knows nothing of its features yet: call adapt first")
        return self._ends

    def get_inputs(self) -> dict[str, KerasTensor]:
        """An `Input` for each column, to start a model that takes the raw table."""
        return self._adapted_ends()[0]

    def get_encoded_features(self) -> Any:
        """What `get_inputs` becomes."""
        return self._adapted_ends()[1]

    def _convert_input(self, value: Any) -> Any:
        if not hasattr(value, "keys"):
            raise ValueError(f"expected a dict of columns, got {type(value).__name__}")
        return {key: as_tensor(self._entry(value, key)) for key in self.features}

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        self._adapted_ends()
        encoded = self._encode({key: self._column(self._entry(inputs, key)) for key in self.features})
        if all(inputs[key].ndim for key in self.features):
            return encoded
        return {key: x[0] for key, x in encoded.items()} if isinstance(encoded, dict) else encoded[0]

    def compute_output_spec(self, data: Any, **kwargs: Any) -> Any:
        with outside_graphs():
            return self.call(data)

    def get_config(self) -> dict[str, Any]:
        return Configurable.get_config(self)

    def get_build_config(self) -> dict[str, Any] | None:
        return None if self._ends is None else {"is_adapted": True}

    def build_from_config(self, config: Mapping[str, Any] | None) -> None:
        if config:
            self._connect_ends()
