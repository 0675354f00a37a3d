from layerkit.models.execution.segments import Segment
from layerkit.models.graph import Program


def _plans_in(program):
    for step in program.steps:
        for key, runner in step.operation.runners.items() if isinstance(step.operation, Segment) else ():
            yield from _plans_in(runner) if isinstance(runner, Program) else [(key, runner)]


def plans(model):
    """The plans of all the model's segments, each with its key."""
    return [pair for program in model._planner.programs.values() for pair in _plans_in(program)]
