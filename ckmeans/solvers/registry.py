"""The solver for each value of `FitConfig.solver`."""

from collections.abc import Iterator
from typing import Any

from .interface import Solver, SolverState
from .lloyd import run_lloyd
from .momentum import run_lloyd_with_momentum


def run_constrained_lloyd(*args: Any, **kwargs: Any) -> Iterator[SolverState]:
    """Imports the solver on first use."""
    from . import constrained

    return constrained.run_constrained_lloyd(*args, **kwargs)


SOLVERS: dict[str, Solver] = {
    "lloyd": run_lloyd,
    "momentum": run_lloyd_with_momentum,
    "constrained": run_constrained_lloyd,
}
