"""A convolutional variational autoencoder (Kingma and Welling, 2014) on Fashion-MNIST, with its own `train_step`."""

import argparse

import numpy as np

import layerkit as keras
from layerkit import layers, ops


class Autoencoder(keras.Model):
    def __init__(self, code_size=16, **kwargs):
        super().__init__(**kwargs)
        halving = {"kernel_size": 4, "strides": 2, "padding": "same"}
        self.encoder = keras.Sequential(
            [
                keras.Input((28, 28, 1)),
                layers.Conv2D(16, activation="relu", **halving),
                layers.Conv2D(32, activation="relu", **halving),
                layers.Flatten(),
                layers.Dense(2 * code_size),  # each number's mean, then the logarithms of their variances
            ]
        )
        self.decoder = keras.Sequential(
            [
                keras.Input((code_size,)),
                layers.Dense(7 * 7 * 32, activation="relu"),
                layers.Reshape((7, 7, 32)),
                layers.Conv2DTranspose(16, activation="relu", **halving),
                layers.Conv2DTranspose(1, **halving),  # logits
            ]
        )
        self.seeds = keras.random.SeedGenerator()
        self.trackers = [keras.metrics.Mean(name=name) for name in ("loss", "reconstruction", "divergence")]

    @property
    def metrics(self):
        return self.trackers

    def call(self, images):
        mean, _ = ops.split(self.encoder(images), 2, axis=1)
        return ops.sigmoid(self.decoder(mean))

    def measure(self, images):
        """Records each image's loss and its two terms, in nats, and returns the mean loss."""
        mean, log_variance = ops.split(self.encoder(images), 2, axis=1)
        code = mean + ops.exp(log_variance / 2) * keras.random.normal(mean.shape, seed=self.seeds)
        reconstruction = ops.sum(ops.binary_crossentropy(images, self.decoder(code), from_logits=True), (1, 2, 3))
        divergence = ops.sum(mean**2 + ops.exp(log_variance) - log_variance - 1, axis=1) / 2
        loss = reconstruction + divergence
        for tracker, values in zip(self.trackers, (loss, reconstruction, divergence), strict=True):
            tracker.update_state(values)
        return ops.mean(loss)

    def train_step(self, images):
        with keras.GradientTape() as tape:
            loss = self.measure(images)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return self.get_metrics_result()

    def test_step(self, images):
        self.measure(images)
        return self.get_metrics_result()


def main(epochs=3, samples=None):
    keras.utils.set_random_seed(0)
    train, test = (x[:samples, :, :, None] / np.float32(255) for x, _ in keras.datasets.fashion_mnist.load_data())
    model = Autoencoder()
    model.compile(optimizer=keras.optimizers.Adam(3e-3))
    model.fit(train, batch_size=128, epochs=epochs)
    results = model.evaluate(test, batch_size=128, return_dict=True)
    error, plain_error = (np.mean((test - guess) ** 2) for guess in (model.predict(test, 128), train.mean(0)))
    print("On the test images:", ", ".join(f"{name} {value:.1f}" for name, value in results.items()))
    print(f"Mean squared error {error:.4f}; the mean training image has {plain_error:.4f}.")
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    main(**vars(parser.parse_args()))
