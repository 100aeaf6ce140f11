"""Oracles for the assignment under size bounds, from SciPy's solvers. They share no code with the package."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog


def compute_costs(X, centers, p=2):
    """A missing value adds nothing."""
    return np.nansum(np.abs(np.asarray(X, float)[:, None] - centers) ** p, axis=2)


def find_optimal_cost(costs, size_min, size_max):
    """Give each cluster size_max slots. Filler rows take the unused ones, but none of the first size_min."""
    n_rows, k = costs.shape
    size_min = np.broadcast_to(size_min, k)
    size_max = np.minimum(np.broadcast_to(size_max, k), n_rows).astype(int)
    slot_clusters = np.repeat(np.arange(k), size_max)
    is_required = np.concatenate([np.arange(high) < low for low, high in zip(size_min, size_max, strict=True)])
    filler_rows = np.tile(np.where(is_required, np.inf, 0), (len(slot_clusters) - n_rows, 1))
    matrix = np.vstack([costs[:, slot_clusters], filler_rows])
    return matrix[linear_sum_assignment(matrix)].sum()


def find_fractional_optimum(costs, weights, size_min, size_max):
    """Return the cost and the (n_rows, k) flows of the linear program."""
    n_rows, k = costs.shape
    cluster_sums = sparse.kron(np.ones((1, n_rows)), sparse.eye(k))
    result = linprog(
        costs.ravel(),
        A_ub=sparse.vstack([cluster_sums, -cluster_sums]),
        b_ub=np.concatenate([np.broadcast_to(size_max, k), -np.broadcast_to(size_min, k)]),
        A_eq=sparse.kron(sparse.eye(n_rows), np.ones((1, k))),
        b_eq=weights,
    )
    assert result.status == 0
    return result.fun, result.x.reshape(n_rows, k)


def has_improving_cycle(costs, labels, size_min, size_max, tolerance):
    """Whether moving rows along a cycle of clusters lowers the cost. It suits problems too large for SciPy."""
    k = costs.shape[1]
    sizes = np.bincount(labels, minlength=k)
    graph = np.full((k + 1, k + 1), np.inf)  # node k takes a row from one cluster and gives one to another
    np.minimum.at(graph[:k, :k], labels, costs - costs[np.arange(len(costs)), labels, None])
    graph[:k, k] = np.where(sizes < size_max, 0, np.inf)
    graph[k, :k] = np.where(sizes > size_min, 0, np.inf)
    graph += tolerance
    for node in range(k + 1):
        graph = np.minimum(graph, graph[:, node, None] + graph[node])
    return (np.diag(graph) < 0).any()
