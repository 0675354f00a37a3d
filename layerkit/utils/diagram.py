"""A picture of a model's graph, drawn by Graphviz's `dot`."""

import html
import sys
from pathlib import Path
from typing import Any

from layerkit._common import checks
from layerkit._common.atomic import replacing
from layerkit._common.docstrings import shares_arguments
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


class Diagram:
    """A drawing in Graphviz's language, with the usual methods of pydot's graphs."""

    def __init__(self, statements: list[str], dpi: int) -> None:
        self._statements, self._dpi = statements, dpi

    def to_string(self) -> str:
        """The source."""
        return self._source([])

    def _source(self, more: list[str]) -> str:
        return "digraph model {\n" + "".join(f"  {statement}\n" for statement in more + self._statements) + "}\n"

    def create(self, prog: str = "dot", format: str = "png") -> bytes:
        """The content of a file in this format."""
        import subprocess

        check_choice("prog", prog, ("dot",))
        # With a dpi, svg and pdf come out cropped or oversized.
        source = self._source([] if format in ("svg", "pdf") else [f"graph [dpi={self._dpi}]"]).encode()
        if format in ("dot", "gv", "raw"):
            return source
        try:
            done = subprocess.run(["dot", f"-T{format}"], input=source, capture_output=True, check=False)
        except FileNotFoundError:
            raise ImportError(
                "plot_model needs Graphviz's program `dot`. Install it with: apt install graphviz, or brew install"
                " graphviz. A to_file that ends in .dot needs nothing"
            ) from None
        if done.returncode:
            raise ValueError(f"Graphviz cannot draw the model as {format!r}: {done.stderr.decode(errors='replace')}")
        return done.stdout

    def write(self, path: Any, prog: str = "dot", format: str = "raw") -> bytes:
        """Writes `create(prog, format)` to a file, and returns it."""
        content = self.create(prog, format)
        with ranks.writing() as is_writer:
            if is_writer:
                with replacing(Path(path)) as file:
                    file.write(content)
        return content


def model_to_dot(
    model: Model,
    show_shapes: bool = False,
    show_dtype: bool = False,
    show_layer_names: bool = True,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 200,
    subgraph: bool = False,
    show_layer_activations: bool = False,
    show_trainable: bool = False,
    splines: str = "ortho",
    **kwargs: Any,
) -> Diagram:
    """The drawing of `plot_model`, as an object with `to_string()`, `create(format=)` and `write(path, format=)`.

    Args:
        model: A model that is built. A subclassed one is a single box.
        show_shapes: Whether each box has the shapes of its outputs.
        show_dtype: Whether it has their types.
        show_layer_names: Whether it has its layer's name.
        rankdir: The direction: "TB" is from top to bottom. There are also "LR", "BT" and "RL".
        expand_nested: Whether to draw the layers of inner models.
        dpi: Dots per inch.
        subgraph: Must be False.
        show_layer_activations: Whether each box has its activation.
        show_trainable: Whether it says "trainable" or "frozen".
        splines: The arrows: "ortho", "spline", "curved", "polyline" or "line".
        **kwargs: Refused. An argument of an old Keras gets advice.

    Examples:
        >>> from layerkit import Sequential, utils
        >>> "n0 -> n1" in utils.model_to_dot(Sequential([layers.Input((3,)), layers.Dense(1)])).to_string()
        True
    """
    checks.refuse_arguments(model_to_dot, kwargs)
    checks.unsupported(subgraph=subgraph)
    if not isinstance(model, Model) or not model.built:
        raise ValueError(f"A diagram needs a model that is built, got {model!r}. Give it an Input, or call it first")
    shown = {"shape": show_shapes, "dtype": show_dtype, "activation": show_layer_activations}
    drawing = _Drawing(shown | {"name": show_layer_names, "trainable": show_trainable}, expand_nested)
    if model._runs_graph():
        drawing.graph(model)
    else:  # what a subclass's `call` does with its layers cannot be seen
        drawing.box(model, [])
    layout = f"rankdir={check_choice('rankdir', rankdir, ('TB', 'LR', 'BT', 'RL'))} ranksep=0.3 pad=0.1"
    layout += f" splines={check_choice('splines', splines, _SPLINES)}"
    statements = [
        f"graph [{layout} {_FONT}]",
        f'node [shape=box style="rounded,filled" color="#898781" height=0.3 margin="0.1,0.03" {_FONT}]',
        'edge [color="#52514e" arrowsize=0.7]',
        *drawing.statements,
        *drawing.edges,
    ]
    return Diagram(statements, checks.integer("dpi", dpi))


@shares_arguments(model_to_dot)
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
    """Draws a box for each call of a layer. In a notebook it returns the picture.

    Args:
        to_file: Its suffix gives the format: png, svg, pdf and so on. All but dot need Graphviz.

    Examples:
        >>> import pathlib; from layerkit import Sequential, utils
        >>> utils.plot_model(Sequential([layers.Input((3,)), layers.Dense(1)]), "a.dot", show_shapes=True)
        >>> "(None, 1)" in pathlib.Path("a.dot").read_text()
        True
    """
    checks.refuse_arguments(plot_model, kwargs)
    shown = {"show_shapes": show_shapes, "show_dtype": show_dtype, "show_layer_names": show_layer_names}
    shown |= {"show_layer_activations": show_layer_activations, "show_trainable": show_trainable}
    diagram = model_to_dot(model, rankdir=rankdir, expand_nested=expand_nested, dpi=dpi, splines=splines, **shown)
    file_format = Path(to_file).suffix[1:].lower() or "png"
    content = diagram.write(to_file, format=file_format)
    if "IPython" not in sys.modules or file_format not in ("png", "jpg", "jpeg", "svg"):
        return None
    from IPython import display

    return display.SVG(content) if file_format == "svg" else display.Image(content, retina=dpi >= 150)
