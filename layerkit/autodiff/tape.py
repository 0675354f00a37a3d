"""Reverse-mode differentiation. Gradient rules are written with ops, so a tape can record another tape's work."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

from layerkit._common import nest
from layerkit._common.context import context
from layerkit._common.names import check_choice
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend import devices
from layerkit.backend.devices import Array

# From the output's gradient to one input's.
Rule = Callable[[Tensor], Tensor]
# From the outputs' gradients (None where there is none), and which inputs are wanted, to the inputs' gradients.
JointRule = Callable[[list[Any], list[bool]], Sequence[Tensor | None]]

_FLOAT_KINDS = "fV"  # to NumPy, bfloat16 is of the kind "V"


class _Record(NamedTuple):
    outputs: list[int]
    inputs: list[int]
    rule: JointRule


class Slice(NamedTuple):
    """A gradient that is zero outside a basic index. A rule may give one while no tape records."""

    values: Tensor
    at: tuple[Any, ...]
    shape: tuple[int, ...]


class _Totals(dict[int, Tensor]):
    """Gradients by key, as their parts come in. Slices are added in place, or a loop over them would be quadratic."""

    def __init__(self) -> None:
        self._own: set[int] = set()  # the keys whose arrays were made here, and that nothing else has seen

    def add(self, key: int, part: Tensor | Slice) -> None:
        if not isinstance(part, Slice):
            self._own.discard(key)
            self[key] = self[key] + part if key in self else part
            return
        values = part.values.data
        if key not in self._own:
            zeros = devices.namespace(values).zeros
            self[key] = Tensor(self[key].data.copy() if key in self else zeros(part.shape, values.dtype))
            self._own.add(key)
        self[key].data[part.at] += values


class _Shares(_Totals):
    """Also lists, in order, the parts that come for some keys."""

    def __init__(self, keys: Iterable[int]) -> None:
        super().__init__()
        self._listed, self.shares = set(keys), list[tuple[int, Tensor]]()

    def add(self, key: int, part: Tensor | Slice) -> None:
        if key not in self._listed:
            return super().add(key, part)
        (alone := _Totals()).add(key, part)
        self.shares.append((key, alone[key]))


def is_recording() -> bool:
    """Whether any tape is open. Inside a gradient rule, it means that a higher derivative may be taken."""
    return bool(context.tapes)


def is_followed(*tensors: Tensor) -> bool:
    """Whether an open tape may be asked for a gradient that goes through any of these."""
    return any(tensor.key in tape._tracked for tape in context.tapes for tensor in tensors)


def is_out_of_reach(weights: Iterable[Variable]) -> bool:
    """Whether no open tape would watch any of these weights."""
    return not any(weight.trainable or is_followed(weight) for weight in weights)


def watch_results(results: Any) -> None:
    """Lets users ask for gradients with respect to what a layer gave them, even if nothing before it is watched."""
    for tape in context.tapes:
        if tape._watches_variables and tape._watches_results:
            leaves = nest.flatten(results)
            tape._tracked.update(y.key for y in leaves if type(y) is Tensor and y.storage.dtype.kind in _FLOAT_KINDS)


def follow(variables: Sequence[Variable]) -> None:
    """`read`, less the values, for trainable variables while one tape that watches them is open."""
    (tape,) = context.tapes
    tape._variables += (new := [variable for variable in variables if variable.key not in tape._tracked])
    tape._tracked.update([variable.key for variable in new])


def read(variable: Variable) -> Tensor:
    """A variable's value, which the open tapes start to watch if it is trainable."""
    if variable.lives_on_host:
        return Tensor(devices.to_device(variable.data), variable.key)
    key = None  # a value read while no tape follows the variable is a constant from then on
    for tape in context.tapes:
        if variable.key in tape._tracked:
            key = variable.key
        elif variable.trainable and tape._watches_variables:
            tape._variables.append(variable)
            tape._tracked.add(key := variable.key)
    return Tensor(variable.storage, key)


def record(value: Array, *edges: tuple[Tensor | None, Rule]) -> Tensor:
    """Makes an op's result, given each input and the rule for that input's gradient.

    Only the rules of watched inputs are kept, so whatever the others refer to is freed.
    """
    output = Tensor(value)
    for tape in context.tapes:
        kept = [(source.key, rule) for source, rule in edges if source is not None and source.key in tape._tracked]
        if kept and output.storage.dtype.kind in _FLOAT_KINDS:
            tape._append([output.key], [key for key, _ in kept], _join([rule for _, rule in kept]))
    return output


def _join(rules: list[Rule]) -> JointRule:
    return lambda gradients, wanted: [
        rule(gradients[0]) if is_wanted else None for rule, is_wanted in zip(rules, wanted, strict=True)
    ]


def record_joint(values: Sequence[Array], inputs: Sequence[Tensor | None], rule: JointRule) -> list[Tensor]:
    """Like `record`, for an op that has several results or whose gradients share their work."""
    outputs = [Tensor(value) for value in values]
    for tape in context.tapes:
        keys = [-1 if source is None else source.key for source in inputs]
        if not tape._tracked.isdisjoint(keys):
            tape._append(
                [output.key for output in outputs if output.storage.dtype.kind in _FLOAT_KINDS or len(outputs) > 1],
                keys,
                rule,
            )
    return outputs


def record_fused(
    value: Array,
    inputs: Sequence[Tensor],
    gradients: Callable[[Array], Sequence[Array]],
    unfused: Callable[..., Tensor],
) -> Tensor:
    """Makes the result of a fused kernel, whose gradients are another kernel's work and cannot be differentiated.

    For higher derivatives `unfused(*inputs)`, which computes the same with ops, is differentiated instead.
    """

    def rule(upstream: list[Tensor], wanted: list[bool]) -> Sequence[Tensor | None]:
        if not is_recording():
            return [Tensor(gradient) for gradient in gradients(upstream[0].storage)]
        # An input that is passed twice must get each of its two gradients once.
        separate = [record(source.storage, (source, lambda gradient: gradient)) for source in inputs]
        with GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(separate)
            output = unfused(*separate)
        return tape.gradient(output, separate, output_gradients=upstream[0])

    return record_joint([value], inputs, rule)[0]


class Paused:
    """A block that the given tape, or with None every tape, does not see."""

    def __init__(self, tape: "GradientTape | None" = None) -> None:
        self._tape = tape

    def __enter__(self) -> None:
        self._before = context.tapes
        context.tapes = tuple(tape for tape in self._before if self._tape not in (tape, None))

    def __exit__(self, *_: object) -> None:
        context.tapes = self._before


class GradientTape:
    """Records the ops that this thread runs in a `with` block, so that they can be differentiated. Tapes nest.

    Args:
        persistent: Whether `gradient` can be called more than once. Otherwise it frees the record.
        watch_accessed_variables: Whether trainable variables, and the outputs of layers, are watched unasked.

    Examples:
        >>> from layerkit import GradientTape, Variable
        >>> x = Variable(3.0)
        >>> with GradientTape() as tape:
        ...     y = x * x
        >>> float(tape.gradient(y, x))
        6.0
    """

    _watches_results = True
    _cut_by: str | None = None  # the first layer that computed its result from values that it had read out

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._tracked: set[int] = set()
        self._records: list[_Record] = []
        self._variables: list[Variable] = []
        self._spent = False

    def __enter__(self) -> Self:
        if self in context.tapes:
            raise ValueError("This tape is already recording")
        context.tapes += (self,)
        return self

    def __exit__(self, *_: object) -> None:
        context.tapes = tuple(tape for tape in context.tapes if tape is not self)

    def _append(self, outputs: list[int], inputs: list[int], rule: JointRule) -> None:
        self._tracked.update(outputs)
        self._records.append(_Record(outputs, inputs, rule))

    def watch(self, tensor: Any) -> None:
        """Follows a tensor, or each in a list or dict, from here on."""
        for leaf in _tensors("watch", tensor):
            if isinstance(leaf, Variable) and leaf.key not in self._tracked:
                self._variables.append(leaf)
            self._tracked.add(leaf.key)

    def _watches_only_trainable(self, frozen_keys: set[int]) -> bool:
        """Whether it watches variables unasked, and has been asked for none of these."""
        return self._watches_variables and self._tracked.isdisjoint(frozen_keys)

    def watched_variables(self) -> tuple[Variable, ...]:
        """The variables being followed, in the order of their first use."""
        return tuple(self._variables)

    def stop_recording(self) -> Paused:
        """A `with` block that this tape does not see."""
        return Paused(self)

    def gradient(
        self, target: Any, sources: Any, output_gradients: Any = None, unconnected_gradients: str = "none"
    ) -> Any:
        """The gradients of the sum of `target`, or of `target * output_gradients`, in the structure of `sources`.

        A source that the target does not depend on gets None, or zeros with `unconnected_gradients="zero"`.
        """
        check_choice("unconnected_gradients", unconnected_gradients, ("none", "zero"))
        if self._spent:
            raise RuntimeError(
                "This tape's gradient has been taken. To take several, use GradientTape(persistent=True)"
            )
        leaves = _tensors("gradient", sources)
        self._seed(gradients := _Totals(), _tensors("gradient", target), output_gradients)
        keys = {leaf.key for leaf in leaves}
        if self._persistent:
            with context.changed(carries_masks=False):
                self._backpropagate(list(self._records), gradients, keys)
        else:
            records, self._records, self._spent = self._records, [], True
            with Paused(self), context.changed(carries_masks=False):
                self._backpropagate(records, gradients, keys)
        found = [gradients.get(leaf.key) for leaf in leaves]
        if unconnected_gradients == "zero":
            found = [OPS["zeros_like"](leaf) if g is None else g for leaf, g in zip(leaves, found, strict=True)]
        return nest.pack_like(sources, found)

    def _seed(self, seeds: _Totals, targets: list[Tensor], output_gradients: Any) -> None:
        if output_gradients is None:
            given = [None] * len(targets)
        else:
            is_single = len(targets) == 1 and nest.is_literal(output_gradients)
            given = [output_gradients] if is_single else nest.flatten(output_gradients)
        if len(given) != len(targets):
            raise ValueError(f"Expected one of output_gradients for each of {len(targets)} targets, got {len(given)}")
        for target, seed in zip(targets, given, strict=True):
            if isinstance(target, Variable):
                read(target)
            if seed is None:
                seed = Tensor(devices.namespace(target.data).ones(target.shape, target.storage.dtype))
            elif (seed := OPS["convert_to_tensor"](seed, target.dtype)).shape != target.shape:
                raise ValueError(f"output_gradients must have the target's shape {target.shape}, got {seed.shape}")
            if target.key in self._tracked:
                seeds.add(target.key, seed)

    @staticmethod
    def _backpropagate(records: list[_Record], gradients: _Totals, sources: set[int]) -> None:
        useful = set(sources)  # the tensors that depend on a source: no other needs a gradient
        for entry in records:
            if not useful.isdisjoint(entry.inputs):
                useful.update(entry.outputs)
        while records:
            outputs, inputs, rule = records.pop()  # popping frees what the rule kept, as early as can be
            wanted = [key in useful for key in inputs]
            if gradients.keys().isdisjoint(outputs) or True not in wanted:
                continue
            upstream = [gradients.get(key) if key in sources else gradients.pop(key, None) for key in outputs]
            for key, is_wanted, gradient in zip(inputs, wanted, rule(upstream, wanted), strict=True):
                if is_wanted and gradient is not None:
                    gradients.add(key, gradient)


class WeightsTape(GradientTape):
    """A tape that will be asked about weights alone, and so need not record what frozen layers at the start do."""

    _watches_results = False

    def keys_read(self) -> list[int]:
        return [key for entry in self._records for key in entry.inputs]

    def shares(self, targets: list[Tensor], seeds: list[Tensor], sources: Sequence[Tensor]) -> list[tuple[int, Tensor]]:
        """Each part of the sources' gradients with the source's key, in the order in which they would be added up."""
        records, self._records, keys = self._records, [], {source.key for source in sources}
        self._seed(gradients := _Shares(keys), targets, seeds)
        with context.changed(carries_masks=False):
            self._backpropagate(records, gradients, keys)
        return gradients.shares


def _tensors(method: str, structure: Any) -> list[Tensor]:
    leaves = nest.flatten(structure)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise ValueError(
                f"GradientTape.{method} expects tensors or variables, got {type(leaf).__name__}."
                " Make a tensor with ops.convert_to_tensor, and compute with that one."
            )
    return leaves


def jvp(function: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`function(*primals)`, and its derivative in the direction `tangents`."""
    if not isinstance(primals, (list, tuple)):
        primals, tangents = [primals], [tangents]
    inputs = [OPS["convert_to_tensor"](primal) for primal in nest.flatten(primals)]
    inputs = [record(source.storage, (source, lambda gradient: gradient)).with_mask(source.mask) for source in inputs]
    directions = [OPS["convert_to_tensor"](tangent) for tangent in nest.flatten(tangents)]
    if (expected := [x.shape for x in inputs]) != (shapes := [direction.shape for direction in directions]):
        raise ValueError(f"jvp expects tangents of the primals' shapes {expected}, got {shapes}")
    with GradientTape(watch_accessed_variables=False) as forward:
        forward.watch(inputs)
        outputs = function(*nest.pack_like(primals, inputs))
    # A gradient is linear in the gradient that comes in, so differentiating it by that transposes it back.
    upstream = nest.map_leaves(OPS["zeros_like"], outputs)
    with GradientTape(watch_accessed_variables=False) as backward:
        backward.watch(upstream)
        gradients = forward.gradient(outputs, inputs, upstream, "zero")
    return outputs, backward.gradient(gradients, upstream, directions, "zero")
