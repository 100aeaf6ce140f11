from numpy import ndarray

from ..platform.thread_pool import ThreadPool

class PenalizedPartitioner:
    def __init__(self, values: ndarray, weights: ndarray, p: int, pool: ThreadPool) -> None: ...
    def find_boundaries(self, penalty: float) -> ndarray: ...
