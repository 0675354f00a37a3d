"""Fine-tunes a pretrained network on your own pictures, and shows its mistakes and where it looks.

    pip install ".[pretrained,images,plot]"
    python examples/fine_tune.py FOLDER

FOLDER has a folder of pictures for each class. A fifth of them are held out. The script saves the model, the classes'
names, and a picture of the confusion matrix and of heat maps (Grad-CAM: Selvaraju et al., 2017).
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import layerkit as keras
from layerkit import layers, ops


def train(model, base, data, held_out, epochs):
    """First the new classifier alone, so that its random start does not disturb the base. Then everything, gently."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    for base.trainable, rate in (False, 1e-2), (True, 1e-4):
        for layer in base.layers:
            if isinstance(layer, layers.BatchNormalization):
                layer.trainable = False  # each batch's own statistics would undo what the classifier has learnt
        model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
        model.fit(data, validation_data=held_out, epochs=epochs)


def confusion_matrix(model, data, classes):
    """How many pictures of each class (a row) were taken for each class (a column)."""
    matrix = np.zeros((classes, classes), int)
    for pictures, labels in data:
        np.add.at(matrix, (np.asarray(labels), model.predict_on_batch(pictures).argmax(1)), 1)
    return matrix


def heat_maps(base, head, pictures):
    """Each picture's likeliest class, and a map from 0 to 1 of the evidence for it."""
    features = base(pictures)
    with keras.GradientTape() as tape:
        tape.watch(features)
        logits = head(features)
        best = ops.max(logits, 1)
    weights = ops.mean(tape.gradient(best, features), (1, 2), keepdims=True)
    heat = ops.image.resize(ops.relu(ops.sum(features * weights, -1, keepdims=True)), pictures.shape[1:3])
    return logits.numpy().argmax(1), ops.divide_no_nan(heat, ops.max(heat, (1, 2), keepdims=True)).numpy()[..., 0]


def draw(path, names, matrix, pictures, guesses, heats):
    names = [name.replace("$", r"\$") for name in names]  # or matplotlib would take them for formulas
    figure = Figure(figsize=(12, 6), layout="constrained")
    left, right = figure.subfigures(1, 2)
    axes = left.subplots(subplot_kw={"xlabel": "Predicted", "ylabel": "True"})
    axes.imshow(matrix, cmap="Blues")
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    for row, column in np.argwhere(matrix) if len(names) <= 25 else ():
        count = matrix[row, column]
        axes.text(column, row, count, ha="center", va="center", color="white" if 2 * count > matrix.max() else "black")
    for index, (picture, guess, heat) in enumerate(zip(pictures, guesses, heats, strict=True)):
        axes = right.add_subplot(3, 3, index + 1, title=names[guess], xticks=[], yticks=[])
        axes.imshow(picture.clip(0, 255) / 255)
        axes.imshow(heat, cmap="inferno", alpha=0.5, vmin=0, vmax=1)
    figure.savefig(path)


def main(folder, checkpoint="timm/resnet18.a1_in1k", size=160, epochs=3, output="fine_tuned"):
    keras.utils.set_random_seed(0)
    data, held_out = keras.utils.image_dataset_from_directory(
        folder, image_size=(size, size), validation_split=0.2, subset="both", seed=0
    )
    names, output = data.class_names, Path(output)
    base = keras.applications.from_pretrained(checkpoint, include_top=False, input_shape=(size, size, 3))
    if len(base.output_shape) != 4:
        raise SystemExit(f"Heat maps need a convolutional network, and {checkpoint} is a transformer.")
    print(f"The licence of {checkpoint} is {base.license or 'not stated'}.")
    output.mkdir(parents=True, exist_ok=True)

    head = keras.Sequential([layers.GlobalAveragePooling2D(), layers.Dropout(0.2), layers.Dense(len(names))])
    model = keras.Sequential([keras.Input((size, size, 3)), base, head])
    train(model, base, data, held_out, epochs)
    model.save(output / "model.keras")
    (output / "classes.txt").write_text("\n".join(names) + "\n", "utf-8")

    matrix = confusion_matrix(model, held_out, len(names))
    pictures = np.asarray(next(iter(held_out))[0])[:9]
    draw(output / "report.png", names, matrix, pictures, *heat_maps(base, head, pictures))
    accuracy = matrix.trace() / matrix.sum()
    print(f"Confusion matrix, with a row for each of {names}:\n{matrix}")
    print(f"Held-out accuracy {accuracy:.3f}. See {output / 'report.png'}.")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--checkpoint", default="timm/resnet18.a1_in1k", help="a name on Hugging Face, or a folder")
    parser.add_argument("--size", type=int, default=160, help="the side, in pixels, that pictures are resized to")
    parser.add_argument("--epochs", type=int, default=3, help="of each of the two phases")
    parser.add_argument("--output", default="fine_tuned", help="the folder to write to")
    main(**vars(parser.parse_args()))
