from numpy import ndarray

def bisect_rows(
    offsets: ndarray, columns: ndarray, values: ndarray, n_columns: int, starts: list[int], min_rows: int, seed: int
) -> tuple[ndarray, ndarray]: ...
