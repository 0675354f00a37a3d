"""A picture of a model's graph, drawn by Graphviz's `dot`."""

import html
import os
import sys
from typing import Any

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import KerasTensor, Node
from layerkit.distribution import ranks
from layerkit.layers import InputLayer, Layer
from layerkit.models import Model

_SPLINES = ("ortho", "spline", "curved", "polyline", "line")
_FONT = 'fontname="Helvetica" fontsize=11'


def _text(value: object) -> str:
    """For a label in Graphviz's HTML, where a backslash starts an escape too."""
    return html.escape("".join(c if c.isprintable() else " " for c in str(value))).replace("\\", "\\\\")


class _Drawing:
    """The statements of a DOT file. Boxes are known by number, so that no name is ever read as DOT."""

    def __init__(self, shown: dict[str, bool], expand_nested: bool) -> None:
        self.statements: list[str] = []
        self.edges: list[str] = []  # apart, since an edge within a cluster would pull both of its ends in
        self._shown, self._expand_nested = shown, expand_nested

    def box(self, operation: Any, outputs: list[KerasTensor]) -> str:
        is_layer = isinstance(operation, Layer)
        activation = getattr(getattr(operation, "activation", None), "__name__", "linear")
        details = {
            "activation": activation != "linear" and activation,
            "shape": ", ".join(str(tensor.shape) for tensor in outputs),
            "dtype": ", ".join(tensor.dtype for tensor in outputs),
            "trainable": is_layer and operation.weights and ("trainable" if operation.trainable else "frozen"),
        }
        lines = [f"<b>{_text(type(operation).__name__ if is_layer else operation.__name__)}</b>"]
        lines += [_text(operation.name)] if is_layer and self._shown["name"] else []
        lines += [
            f'<font color="#52514e">{_text(text)}</font>' for k, text in details.items() if text and self._shown[k]
        ]
        fill = "#f0efec" if isinstance(operation, InputLayer) else "#dbe9fb" if is_layer else "#ffffff"
        name, rows = f"n{len(self.statements)}", "".join(f"<tr><td>{line}</td></tr>" for line in lines)
        self.statements.append(f'{name} [fillcolor="{fill}" label=<<table border="0" cellspacing="0">{rows}</table>>]')
        return name

    def graph(self, model: Model, parents: list[str] | None = None) -> list[str]:
        """Draws a model, whose inputs are the boxes `parents` if it is nested. Returns the box of each output."""
        graph = model._known_graph("graph")
        if parents is None:
            parents = [self.box(layer, [x]) for layer, x in zip(graph.input_layers, graph.inputs, strict=True)]
        boxes, edges = dict(zip(graph.inputs, parents, strict=True)), []
        for node in graph.nodes:
            if isinstance(node.operation, InputLayer):
                continue
            if self._expands(node):
                label = _text(node.operation.name)
                self.statements.append(f"subgraph cluster_{len(self.statements)} {{ label=<{label}> labeljust=l")
                ends = self.graph(node.operation, [boxes[x] for x in node.input_tensors])
                self.statements.append('style="dashed,rounded" color="#898781" }')
            else:
                ends = [self.box(node.operation, node.output_tensors)] * len(node.output_tensors)
                edges += [(boxes[x], end) for x in node.input_tensors for end in ends[:1]]
            boxes.update(zip(node.output_tensors, ends, strict=True))
        self.edges += [f"{start} -> {end}" for start, end in dict.fromkeys(edges)]
        return [boxes[y] for y in graph.outputs]

    def _expands(self, node: Node) -> bool:
        if not (self._expand_nested and isinstance(node.operation, Model) and node.operation._runs_graph()):
            return False
        graph = node.operation._known_graph("graph")
        return (len(graph.inputs), len(graph.outputs)) == (len(node.input_tensors), len(node.output_tensors))


def _render(source: str, file_format: str) -> bytes:
    import subprocess

    try:
        done = subprocess.run(["dot", f"-T{file_format}"], input=source.encode(), capture_output=True, check=False)
    except FileNotFoundError:
        raise ImportError(
            "plot_model needs Graphviz's program `dot`. Install it with: apt install graphviz, or brew install"
            " graphviz. A to_file that ends in .dot needs nothing"
        ) from None
    if done.returncode:
        raise ValueError(f"Graphviz cannot draw the model as {file_format!r}: {done.stderr.decode(errors='replace')}")
    return done.stdout


def plot_model(
    model: Model,
    to_file: Any = "model.png",
    show_shapes: bool = False,
    show_dtype: bool = False,
    show_layer_names: bool = False,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 200,
    show_layer_activations: bool = False,
    show_trainable: bool = False,
    splines: str = "ortho",
    **kwargs: Any,
) -> Any:
    """Draws a box for each call of a layer, in the format of the file's suffix: png, svg, pdf, dot and so on.

    Shapes and types are those of the outputs. In a notebook it returns the picture.
    """
    checks.refuse_arguments(plot_model, kwargs)
    if not isinstance(model, Model) or not model.built:
        raise ValueError(f"plot_model expects a model that is built, got {model!r}. Give it an Input, or call it first")
    shown = {"shape": show_shapes, "dtype": show_dtype, "activation": show_layer_activations}
    drawing = _Drawing(shown | {"name": show_layer_names, "trainable": show_trainable}, expand_nested)
    if model._runs_graph():
        drawing.graph(model)
    else:  # what a subclass's `call` does with its layers cannot be seen
        drawing.box(model, [])
    path = os.fspath(to_file)
    file_format = os.path.splitext(path)[1][1:].lower() or "png"
    layout = f"rankdir={check_choice('rankdir', rankdir, ('TB', 'LR', 'BT', 'RL'))} ranksep=0.3 pad=0.1"
    layout += f" splines={check_choice('splines', splines, _SPLINES)}"
    if file_format not in ("svg", "pdf"):  # with a dpi, these come out cropped or oversized
        layout += f" dpi={checks.integer('dpi', dpi)}"
    statements = [
        f"graph [{layout} {_FONT}]",
        f'node [shape=box style="rounded,filled" color="#898781" height=0.3 margin="0.1,0.03" {_FONT}]',
        'edge [color="#52514e" arrowsize=0.7]',
        *drawing.statements,
        *drawing.edges,
    ]
    source = "digraph model {\n" + "".join(f"  {statement}\n" for statement in statements) + "}\n"
    content = source.encode() if file_format in ("dot", "gv") else _render(source, file_format)
    with ranks.writing() as is_writer:
        if is_writer:
            with open(path, "wb") as file:
                file.write(content)
    if "IPython" not in sys.modules or file_format not in ("png", "jpg", "jpeg", "svg"):
        return None
    from IPython import display

    return display.SVG(content) if file_format == "svg" else display.Image(content, retina=dpi >= 150)
