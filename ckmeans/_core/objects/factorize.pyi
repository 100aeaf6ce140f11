import numpy as np

def factorize_strings(
    values: np.ndarray, missing_value: object, index_by_text: dict[str, int], indices: np.ndarray
) -> bool: ...
