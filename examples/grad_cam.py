"""Grad-CAM (Selvaraju et al., 2017): where a trained network sees a class. Saving the picture needs Pillow.

The network learns from single Fashion-MNIST images. It is then shown two side by side, and asked for each one's class.
"""

import argparse

import numpy as np

import layerkit as keras
from layerkit import layers, ops


def build_model():
    images = x = keras.Input((None, None, 1))
    for filters, strides in (16, 2), (32, 2), (64, 1):
        x = layers.Conv2D(filters, 3, strides, padding="same", use_bias=False)(x)
        x = layers.ReLU(name=f"features_{filters}")(layers.BatchNormalization(momentum=0.9)(x))
    return keras.Model(images, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def grad_cam(model, layer_name, images, classes):
    """A map for each image, from 0 to 1: the layer's channels, weighted by the mean gradient of the class's logit."""
    probe = keras.Model(model.input, [model.get_layer(layer_name).output, model.output])
    with keras.GradientTape() as tape:
        features, logits = probe(images)
        score = ops.sum(logits[np.arange(len(images)), classes])
    weights = ops.mean(tape.gradient(score, features), (1, 2), keepdims=True)
    heat = ops.image.resize(ops.relu(ops.sum(features * weights, -1, keepdims=True)), images.shape[1:3])
    return ops.divide_no_nan(heat, ops.max(heat, (1, 2), keepdims=True)).numpy()


def save_picture(path, images, heats):
    """A row for each image, and a column for each set of maps, which glow orange."""
    columns = [np.vstack(0.45 * images + 0.75 * heat**2 * (1, 0.4, 0)) for heat in heats]
    picture = np.hstack([np.pad(column, [(0, 0), (1, 1), (0, 0)], constant_values=1) for column in columns])
    keras.utils.save_img(path, (255 * picture.clip(0, 1)).repeat(3, 0).repeat(3, 1), scale=False)


def main(picture="grad_cam.png", epochs=3, samples=None):
    keras.utils.set_random_seed(0)
    (x_train, y_train), (x_test, y_test) = (
        (x[:samples, :, :, None] / np.float32(255), y[:samples]) for x, y in keras.datasets.fashion_mnist.load_data()
    )
    model = build_model()
    rate = keras.optimizers.schedules.CosineDecay(1e-2, epochs * len(x_train) // 64)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    model.fit(x_train, y_train, batch_size=64, epochs=epochs)
    _, accuracy = model.evaluate(x_test, y_test, batch_size=128)

    left = np.flatnonzero(y_test[:-1] != y_test[1:])[::2][:500]
    pairs = np.concatenate([x_test[left], x_test[left + 1]], axis=2)
    heats = [grad_cam(model, "features_64", pairs, y_test[left + side]) for side in (0, 1)]
    found = np.mean([heat.max((1, 3)).argmax(1) // 28 == side for side, heat in enumerate(heats)])
    save_picture(picture, pairs[:4], [heat[:4] for heat in heats])
    print(f"Test accuracy {accuracy:.3f}. {found:.1%} of {2 * len(pairs)} maps peak on their half; see {picture}.")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--picture", default="grad_cam.png")
    parser.add_argument("--epochs", type=int, default=3)
    main(**vars(parser.parse_args()))
