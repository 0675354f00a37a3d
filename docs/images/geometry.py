"""Draws the pictures in convolution.md: `python docs/images/geometry.py`. layerkit itself places each window."""

from pathlib import Path

import numpy as np

from layerkit import ops

CELL, PANEL, COLUMNS = 22, 250, 3
INK, PALE, BLUE, ORANGE = "#222", "#e8e8e8", "#a9cdf5", "#f8c291"


def text(x, y, words, anchor="middle"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def cell(x, y, fill, label="", is_padding=False):
    dashes = ' stroke-dasharray="3 2"' if is_padding else ""
    box = f'<rect x="{x}" y="{y}" width="{CELL - 2}" height="{CELL - 2}" fill="{fill}" stroke="#777"{dashes}/>'
    return box + (text(x + CELL // 2 - 1, y + 14, label) if label else "")


def panel(title, reads, padding=(0, 0), values=None, results=None):
    """`reads[i, j]` says whether output `j` reads step `i` of the padded input."""
    steps, outputs = reads.shape
    top, bottom = (PANEL - steps * CELL) // 2, (PANEL - outputs * CELL) // 2
    colours = {0: BLUE, outputs - 1: ORANGE}
    parts = [text(PANEL // 2, 20, title)]
    for i, j in zip(*np.nonzero(reads), strict=True):
        ends = f'x1="{top + i * CELL + 10}" y1="50" x2="{bottom + j * CELL + 10}" y2="84"'
        parts.append(f'<line {ends} stroke="{INK if j in colours else "#ccc"}"/>')
    for i in range(steps):
        is_padding = not padding[0] <= i < steps - padding[1]
        fill = "white" if is_padding else next((colour for j, colour in colours.items() if reads[i, j]), PALE)
        label = "" if is_padding or values is None else f"{values[i - padding[0]]:g}"
        parts.append(cell(top + i * CELL, 30, fill, label, is_padding))
    for j in range(outputs):
        parts.append(cell(bottom + j * CELL, 84, colours.get(j, PALE), "" if results is None else f"{results[j]:g}"))
    return parts


def convolution(title, padding, drawn, **options):
    """`drawn` is the padding to show, which must give what `padding` does."""
    impulses, kernel = np.eye(6 + sum(drawn))[..., None], np.ones((3, 1, 1))
    reads = ops.conv(impulses, kernel, **options).numpy()[..., 0]
    real = ops.conv(np.eye(6)[..., None], kernel, padding=padding, **options).numpy()[..., 0]
    np.testing.assert_array_equal(reads[drawn[0] : drawn[0] + 6], real)
    return panel(title, reads, drawn)


def pooling(title, size, drawn=(0, 0), **options):
    values = np.float32([3, 1, 4, 1, 5, 9, 2])
    unpadded = {name: value for name, value in options.items() if name != "padding"}
    reads = ops.sum_pool(np.eye(7 + sum(drawn))[..., None], size, **unpadded).numpy()[..., 0]
    results = ops.max_pool(values[None, :, None], size, **options).numpy().ravel()
    assert len(results) == reads.shape[1]
    return panel(title, reads, drawn, values, results)


def picture(panels):
    width, height = COLUMNS * PANEL, 120 * -(-len(panels) // COLUMNS)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12" fill="{INK}">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, parts in enumerate(panels):
        row, column = divmod(index, COLUMNS)
        lines.append(f'<g transform="translate({column * PANEL} {row * 120})">{"".join(parts)}</g>')
    return "\n".join([*lines, "</svg>\n"])


def pictures():
    convolutions = [
        convolution('padding="valid"', "valid", (0, 0)),
        convolution('padding="same"', "same", (1, 1)),
        convolution('padding="full"', "full", (2, 2)),
        convolution('padding="causal"', "causal", (2, 0)),
        convolution('padding="same", strides=2', "same", (0, 1), strides=2),
        convolution("dilation_rate=2", "valid", (0, 0), dilation_rate=2),
    ]
    poolings = [
        pooling("pool_size=2", 2),
        pooling("2, ignore_border=False", 2, ignore_border=False),
        pooling("2, padding=1", 2, (1, 1), padding=1),
        pooling("3, strides=2", 3, strides=2),
        pooling("2, strides=3", 2, strides=3),
        pooling('3, padding="same"', 3, (1, 1), padding="same"),
    ]
    return {"convolution.svg": picture(convolutions), "pooling.svg": picture(poolings)}


if __name__ == "__main__":
    for name, source in pictures().items():
        Path(__file__).with_name(name).write_text(source)
