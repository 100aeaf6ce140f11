from numpy import ndarray

def synthesize_values(
    offsets: ndarray,
    columns: ndarray,
    values: ndarray,
    fractions: ndarray,
    members: ndarray,
    starts: ndarray,
    seed: int,
) -> tuple[ndarray, ndarray, ndarray]: ...
