"""The estimators. Importing this module imports scikit-learn."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from layerkit import ops
from layerkit._common import seeds
from layerkit.models import Model, clone_model


def _relative(sample_weight: Any, count: int) -> np.ndarray:
    """With a mean of 1. Boosting gives weights that add up to 1, which would all but stop gradient descent."""
    weights = check_array(
        sample_weight, ensure_2d=False, dtype="float64", ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ValueError(f"sample_weight must have the shape ({count},), got {weights.shape}")
    if not weights.any():
        raise ValueError("sample_weight must have a weight above zero, got only zeros")
    return weights / weights.mean()


class _Estimator(BaseEstimator):
    def __init__(
        self,
        model: Model | Callable[..., Model],
        warm_start: bool = False,
        model_kwargs: dict[str, Any] | None = None,
        fit_kwargs: dict[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        """`model` is a compiled model, or a function `(X, y, **model_kwargs)` that makes one.

        Each `fit` starts from new weights, unless `warm_start`. `fit_kwargs` go to the model's `fit`.
        `random_state` fixes the first weights, the shuffling and dropout.
        """
        self.model, self.warm_start, self.model_kwargs, self.fit_kwargs = model, warm_start, model_kwargs, fit_kwargs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @property
    def epoch_(self) -> int:
        """How many epochs the last `fit` ran."""
        return len(self.history_.epoch)

    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "model_")

    @contextlib.contextmanager
    def _seeded(self) -> Iterator[None]:
        """Leaves the seeds of the rest of the program as they were."""
        before = seeds.get_state()
        if self.random_state is not None:
            seeds.reseed(int(check_random_state(self.random_state).randint(2**31)))
        try:
            yield
        finally:
            if self.random_state is not None:
                seeds.set_state(before)

    def _model_for(self, X: np.ndarray, y: np.ndarray) -> Model:
        if self._continues():
            return self.model_
        is_made = isinstance(self.model, Model) or not callable(self.model)
        model = self.model if is_made else self.model(X=X, y=y, **self.model_kwargs or {})
        if not isinstance(model, Model) or not model.compiled:
            raise ValueError(f"model must be a compiled model, or a function that returns one, got {model!r}")
        if not is_made or self.warm_start:
            return model
        fresh = clone_model(model)
        fresh.compile_from_config(model.get_compile_config() or {})
        return fresh

    def _train(self, model: Model, X: np.ndarray, y: np.ndarray, weights: Any, options: dict[str, Any]) -> Self:
        if weights is not None:
            options = options | {"sample_weight": _relative(weights, len(X))}
        self.history_ = model.fit(X, y, **(self.fit_kwargs or {}) | options)
        self.model_: Model = model
        return self

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, reset=False, allow_nd=True)
        return self.model_.predict(X, (self.fit_kwargs or {}).get("batch_size"), verbose=0)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **kwargs: Any) -> Self:
        """Only the ratios of `sample_weight` count. `kwargs`, such as `epochs`, go to the model's `fit`."""
        X, y = validate_data(self, X, y, reset=not self._continues(), allow_nd=True, multi_output=True, y_numeric=True)
        self._is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        with self._seeded():
            return self._train(self._model_for(X, y), X, y, sample_weight, kwargs)


class SKLearnClassifier(ClassifierMixin, _Estimator):
    """A classifier for labels of any type. The function that makes the model gets `y` as one-hot rows."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **kwargs: Any) -> Self:
        """Only the ratios of `sample_weight` count. `kwargs`, such as `epochs`, go to the model's `fit`."""
        X, y = validate_data(self, X, y, reset=not self._continues(), allow_nd=True)
        check_classification_targets(y)
        classes = self.classes_ if self._continues() else np.unique(y)
        if len(classes) < 2:
            raise ValueError(f"y must have at least 2 classes, got 1 class: {classes[0]!r}")
        if len(unknown := np.setdiff1d(y, classes)):
            raise ValueError(f"With warm_start, y must keep to the classes {classes}, got {unknown[0]!r}")
        one_hot = (y[:, None] == classes).astype("float32")
        with self._seeded():
            model = self._model_for(X, one_hot)
            width = model.predict_on_batch(X[:1]).shape[-1]
            if width != len(classes) and (width, len(classes)) != (1, 2):
                raise ValueError(f"The model must have an output for each of the {len(classes)} classes, got {width}")
            loss_name = getattr(model.loss, "__name__", None) or str(model.loss)
            is_sparse = width == 1 or "sparse" in loss_name.lower()
            self._train(model, X, one_hot.argmax(1) if is_sparse else one_hot, sample_weight, kwargs)
        self.classes_: np.ndarray = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        scores = self._outputs(X).astype("float64")
        if getattr(self.model_.loss, "from_logits", False):
            scores = (ops.sigmoid if scores.shape[1] == 1 else ops.softmax)(scores).numpy()
        if scores.shape[1] == 1:
            scores = np.hstack([1 - scores, scores])
        if (scores < 0).any():
            raise ValueError("predict_proba needs a model that ends in softmax or sigmoid, or a loss with from_logits")
        return scores / scores.sum(1, keepdims=True)

    def decision_function(self, X: Any) -> np.ndarray:
        """The model's outputs. For two classes it is one number, which is positive for the second."""
        scores = self._outputs(X)
        if scores.shape[1] == 1:
            return scores[:, 0] - (0 if getattr(self.model_.loss, "from_logits", False) else 0.5)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest of `classes_`."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]


class SKLearnRegressor(RegressorMixin, _Estimator):
    """A regressor for one target or several. The function that makes the model gets `y` as columns."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        """The model's outputs, in the shape of the `y` that it was fitted to."""
        outputs = self._outputs(X).astype("float64")
        return outputs.reshape(len(outputs)) if self._is_flat else outputs


class SKLearnTransformer(TransformerMixin, _Estimator):
    """A step of a pipeline that passes on the outputs of a model, which is trained to give `y`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype, tags.target_tags.required = [], True
        return tags

    def transform(self, X: Any) -> np.ndarray:
        """The model's outputs."""
        return self._outputs(X)
