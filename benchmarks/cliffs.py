"""What a step off the built-in layers costs: one small convnet, written in several ways. Run it on a quiet machine."""

from typing import Any

import timing  # isort: skip
import numpy as np

import layerkit as keras
from layerkit import layers, ops

BATCH, STEPS, ROUNDS = 128, 10, 9


class Nothing(keras.Layer):
    def call(self, x: Any) -> Any:
        return x


class Swish(keras.Layer):
    def call(self, x: Any) -> Any:
        return x * ops.sigmoid(x)


class Subclassed(keras.Model):
    def __init__(self, stack: list[Any]) -> None:
        super().__init__()
        self.stack = stack

    def call(self, x: Any) -> Any:
        for layer in self.stack:
            x = layer(x)
        return x


def convnet(activation: str | None = "relu", after: Any = None, middle: Any = None) -> list[Any]:
    def stage(filters: int) -> list[Any]:
        return [layers.Conv2D(filters, 3, activation=activation), *([after()] if after else []), layers.MaxPooling2D()]

    head = [layers.Flatten(), layers.Dropout(0.5), layers.Dense(10, "softmax")]
    return [*stage(32), *([middle()] if middle else []), *stage(64), *head]


def main() -> None:
    stacks = {
        "built-in layers and ReLU": convnet(),
        "GELU": convnet("gelu"),
        "a swish written from ops": convnet(None, after=Swish),
        "an empty custom layer": convnet(middle=Nothing),
    }
    models = {name: keras.Sequential([keras.Input((28, 28, 1)), *stack]) for name, stack in stacks.items()}
    models["a subclassed model"] = Subclassed(convnet())
    rng = np.random.default_rng(0)
    x, y = rng.random((BATCH * STEPS, 28, 28, 1), "float32"), rng.integers(0, 10, BATCH * STEPS)
    for model in models.values():
        model.compile("adam", "sparse_categorical_crossentropy")
    fits = {name: lambda model=model: model.fit(x, y, BATCH, verbose=0) for name, model in models.items()}
    samples = {name: lambda model=model: model.predict_on_batch(x[:1]) for name, model in models.items()}
    columns = [timing.median_seconds(jobs, ROUNDS) for jobs in (fits, samples)]
    print("| With | Training step | One sample |\n|---|--:|--:|")
    for name in models:
        print(f"| {name} |", " | ".join(f"{each[name] / next(iter(each.values())):.2f}" for each in columns), "|")


if __name__ == "__main__":
    main()
