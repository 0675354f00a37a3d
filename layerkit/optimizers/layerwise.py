"""Optimizers whose step for one element depends on the whole weight."""

import math
import re
from collections.abc import Sequence
from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit._common.tunable import above_zero, between, checking, optional
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.matmul.update import adam
from layerkit.optimizers.adam import TwoMoments, adam_scalars
from layerkit.optimizers.optimizer import Optimizer

_TINY = 1e-37  # about the least that float32 holds in full


def _norm(x: Any) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(x)))


def _typical_size(x: Any) -> Tensor:
    return ops.sqrt(ops.mean(ops.square(x)))


class Lamb(TwoMoments):
    """Adam, with each weight's step scaled to that weight's norm, for large batches (You and others, 2020).

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Lamb(0.1).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.9, 1.1]
    """

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        (mean, square), step = self._slots[variable], int(self.iterations) + 1
        beta_1, beta_2 = float(self.beta_1), float(self.beta_2)
        mean.assign_add((gradient - mean) * (1 - beta_1))
        square.assign_add((ops.square(gradient) - square) * (1 - beta_2))
        direction = mean / (1 - beta_1**step) / (ops.sqrt(square / (1 - beta_2**step)) + float(self.epsilon))
        trust = ops.divide_no_nan(_norm(variable), _norm(direction))
        variable.assign_sub(direction * (ops.where(trust > 0, trust, 1) * learning_rate))


class Adafactor(Optimizer):
    """Estimates a matrix's running squares from those of its rows and columns (Shazeer and Stern, 2018).

    Steps are in proportion to the weight's own size.

    Args:
        beta_2_decay: The running squares keep a share of `1 - step ** beta_2_decay`.
        epsilon_1: Added to each squared gradient.
        epsilon_2: The least size that a weight is taken to have.
        clip_threshold: The most that the root mean square of a step may be, before its scaling.
        relative_step: Whether the learning rate is held to at most `1 / sqrt(step)`.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Adafactor(0.1).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.9, 1.1]
    """

    _slot_groups = (("rows", "columns", "velocity"),)
    _checks = checking(
        beta_2_decay=between(-math.inf, 0), epsilon_1=between(0), epsilon_2=between(0), clip_threshold=above_zero
    )

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_2_decay: float = -0.8,
        epsilon_1: float = 1e-30,
        epsilon_2: float = 1e-3,
        clip_threshold: float = 1.0,
        relative_step: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_2_decay, self.epsilon_1, self.epsilon_2 = beta_2_decay, epsilon_1, epsilon_2
        self.clip_threshold, self.relative_step = clip_threshold, relative_step

    def _slot_shape(self, variable: Variable, name: str) -> tuple[int, ...] | None:
        shape = variable.shape
        if name == "velocity":
            return shape
        # A vector has neither rows nor columns, but Keras's files have a number for each.
        return () if len(shape) < 2 else shape[:-1] if name == "rows" else shape[:-2] + shape[-1:]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        (rows, columns, velocity), step = self._slots[variable], int(self.iterations) + 1
        share, squares = step ** float(self.beta_2_decay), ops.square(gradient) + float(self.epsilon_1)
        if variable.ndim < 2:
            velocity.assign(velocity * (1 - share) + squares * share)
        else:
            rows.assign(rows * (1 - share) + ops.mean(squares, -1) * share)
            columns.assign(columns * (1 - share) + ops.mean(squares, -2) * share)
            relative = ops.divide_no_nan(rows, ops.mean(rows, -1, keepdims=True))
            velocity.assign(relative[..., None] * columns[..., None, :])
        direction = gradient / ops.sqrt(ops.maximum(velocity, _TINY))  # an idle row times an idle column underflows
        direction = direction / ops.maximum(_typical_size(direction) / float(self.clip_threshold), 1)
        rate = ops.minimum(learning_rate, step**-0.5) if self.relative_step else learning_rate
        variable.assign_sub(direction * (ops.maximum(_typical_size(variable), float(self.epsilon_2)) * rate))


class Muon(Optimizer):
    """Steps each matrix by its momentum made orthogonal (Jordan and others, 2024), and other weights as AdamW does.

    Args:
        adam_beta_1: AdamW's `beta_1`.
        adam_beta_2: AdamW's `beta_2`.
        adam_weight_decay: AdamW's `weight_decay`.
        epsilon: AdamW's `epsilon`.
        weight_decay: Each step first shrinks the matrices by this times the learning rate.
        exclude_layers: Regular expressions. A matrix whose path has a match of one, such as the last, gets AdamW.
        exclude_embeddings: Whether a matrix with "embedding" in its path gets AdamW.
        muon_a: The linear coefficient of the polynomial that makes a matrix orthogonal.
        muon_b: Its cubic coefficient.
        muon_c: Its coefficient of the fifth power.
        adam_lr_ratio: AdamW's learning rate over `learning_rate`.
        momentum: The share of the momentum that each step keeps.
        ns_steps: How often the polynomial is applied.
        nesterov: Whether to look ahead along the momentum.
        rms_rate: The root mean square of a matrix's step, over the learning rate. None leaves it orthogonal.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Muon(0.1, rms_rate=None).apply([np.diag([8, 1])], [weight := Variable(ops.zeros((2, 2)))])
        >>> [round(each, 1) for each in ops.diag(weight).tolist()]  # both directions move alike
        [-0.1, -0.1]
    """

    _slot_groups = (("momentum", "velocity"),)
    _fixed = ("exclude_layers", "exclude_embeddings")
    _checks = checking(
        adam_beta_1=checks.fraction,
        adam_beta_2=checks.fraction,
        adam_weight_decay=optional(between(0)),
        adam_lr_ratio=between(0),
        epsilon=between(0),
        momentum=between(0, 1),
        ns_steps=checks.integer,
        rms_rate=optional(above_zero),
    )

    def __init__(
        self,
        learning_rate: Any = 0.001,
        adam_beta_1: float = 0.9,
        adam_beta_2: float = 0.999,
        adam_weight_decay: float | None = 0.004,
        epsilon: float = 1e-7,
        weight_decay: float | None = 0.004,
        *,
        exclude_layers: Sequence[str] | None = None,
        exclude_embeddings: bool = True,
        muon_a: float = 3.4445,
        muon_b: float = -4.775,
        muon_c: float = 2.0315,
        adam_lr_ratio: float = 1,
        momentum: float = 0.95,
        ns_steps: int = 5,
        nesterov: bool = True,
        rms_rate: float | None = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, weight_decay, **kwargs)
        self.adam_beta_1, self.adam_beta_2, self.epsilon = adam_beta_1, adam_beta_2, epsilon
        self.adam_weight_decay, self.adam_lr_ratio = adam_weight_decay, adam_lr_ratio
        self.exclude_layers = [exclude_layers] if isinstance(exclude_layers, str) else list(exclude_layers or ())
        self.exclude_embeddings, self.muon_a, self.muon_b, self.muon_c = exclude_embeddings, muon_a, muon_b, muon_c
        self.momentum, self.ns_steps, self.nesterov, self.rms_rate = momentum, ns_steps, nesterov, rms_rate

    def _should_use_adamw(self, variable: Variable) -> bool:
        is_embedding = self.exclude_embeddings and "embedding" in variable.path.lower()
        return variable.ndim != 2 or is_embedding or any(re.search(each, variable.path) for each in self.exclude_layers)

    def _slot_shape(self, variable: Variable, name: str) -> tuple[int, ...] | None:
        return variable.shape if name == "momentum" or self._should_use_adamw(variable) else None

    def _decay_of(self, variable: Variable) -> float:
        return float((self.adam_weight_decay if len(self._slots[variable]) > 1 else self.weight_decay) or 0)

    def zeropower_via_newtonschulz5(self, x: Any, steps: int) -> Tensor:
        """The matrix with all its singular values brought near 1."""
        is_tall = x.shape[0] > x.shape[1]
        x = (ops.transpose(x) if is_tall else x) / (_norm(x) + 1e-7)
        for _ in range(steps):
            gram = x @ ops.transpose(x)
            x = x * self.muon_a + (gram * self.muon_b + (gram @ gram) * self.muon_c) @ x
        return ops.transpose(x) if is_tall else x

    def lr_adjust(self, x: Any) -> Any:
        """An orthogonal matrix's step, at the size that `rms_rate` asks for."""
        return x if self.rms_rate is None else x * (math.sqrt(max(x.shape)) * float(self.rms_rate))

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        mean, *square = self._slots[variable]
        if square:
            rate, step = float(learning_rate) * float(self.adam_lr_ratio), int(self.iterations) + 1
            scalars = adam_scalars(rate, step, self.adam_beta_1, self.adam_beta_2, self.epsilon)
            self._apply_rule(adam, gradient, variable, scalars)
            return
        mean.assign(mean * float(self.momentum) + gradient)
        direction = gradient + mean * float(self.momentum) if self.nesterov else mean.value
        orthogonal = self.zeropower_via_newtonschulz5(direction, int(self.ns_steps))
        variable.assign_sub(self.lr_adjust(orthogonal * learning_rate))
