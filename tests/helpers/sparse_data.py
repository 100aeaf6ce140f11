"""Sparse matrices that are identical on every machine, and other storage orders of the same matrix."""

import numpy as np
import scipy.sparse


def draw_uniform(seed, shape):
    return (np.random.PCG64(seed).random_raw(shape) >> np.uint64(11)) * 2.0**-53


def make_documents(n_rows, n_columns, n_topics=5, mean_length=8, seed=0):
    """Positive weights of terms with Zipf-like frequencies. Half of a row's terms come from its topic."""
    term_draws, topic_draws, value_draws = draw_uniform(seed, (3, n_rows * mean_length))
    rows = (draw_uniform(seed + 1, n_rows * mean_length) * n_rows).astype(np.int64)
    columns = (term_draws * term_draws * term_draws * n_columns).astype(np.int64)
    columns = (columns + (topic_draws < 0.5) * (1 + rows % n_topics) * n_columns // (n_topics + 1)) % n_columns
    keys, positions = np.unique(rows * n_columns + columns, return_index=True)
    return scipy.sparse.csr_array((0.1 + value_draws[positions], np.divmod(keys, n_columns)), (n_rows, n_columns))


def append_dense_column(X, origin, spread, seed=0):
    column = origin + spread * draw_uniform(seed + 2, (X.shape[0], 1))
    return scipy.sparse.csr_array(scipy.sparse.hstack([X, column]))


def shuffle_storage(X, add_zeros=False, split_values=False, seed=0):
    """Return the same matrix with unsorted rows. It may also store zeros, and each value as two halves."""
    rng = np.random.default_rng(seed)
    entries = X.tocoo()
    rows, columns, values = entries.row, entries.col, entries.data
    if add_zeros:
        zero_rows, zero_columns = np.nonzero((X.toarray() == 0) & (rng.random(X.shape) < 0.05))
        rows, columns = np.append(rows, zero_rows), np.append(columns, zero_columns)
        values = np.append(values, np.zeros(len(zero_rows)))
    if split_values:
        rows, columns, values = np.tile(rows, 2), np.tile(columns, 2), np.tile(values / 2, 2)
    order = np.lexsort((rng.random(len(rows)), rows))
    offsets = np.searchsorted(rows[order], np.arange(X.shape[0] + 1))
    return scipy.sparse.csr_array((values[order], columns[order].astype(np.int32), offsets.astype(np.int32)), X.shape)
