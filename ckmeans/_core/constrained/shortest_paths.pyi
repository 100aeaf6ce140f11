from numpy import ndarray

from .arc_set import ArcSet

class ShortestPathSolver:
    def __init__(self, arc_set: ArcSet, k: int) -> None: ...
    def start(
        self,
        offsets: ndarray,
        max_decrease: ndarray,
        max_increase: ndarray,
        stride: int,
        absolute_tolerance: float,
        relative_tolerance: float,
    ) -> float: ...
    def solve(self) -> None: ...
    def add_size_changes(self, sizes: ndarray) -> None: ...
