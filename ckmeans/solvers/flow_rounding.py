"""Rounds an optimal flow of weighted rows, so that no row is split and no cluster's weight changes by a whole row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

# The bipartite graph of split rows and clusters: the flow between each node and its neighbors, stored at both ends.
# Row r is the node r, and cluster c is the node ~c.
FlowGraph = dict[int, dict[int, int]]


def round_split_rows(labels: np.ndarray, supplies: np.ndarray, transfers: list[tuple[int, int, int]]) -> np.ndarray:
    """Return new labels. `transfers` has the (row, cluster, amount) of each flow that is not to the row's label."""
    row_flows: FlowGraph = {}
    for row, cluster, amount in transfers:
        own_node = ~int(labels[row])
        flows = row_flows.setdefault(row, {own_node: int(supplies[row])})
        flows[own_node] -= amount
        flows[~cluster] = amount
    forest = build_forest(row_flows)
    rounded = labels.copy()
    visited: set[int] = set()
    for root in [node for node in forest if node < 0]:
        if root not in visited:
            round_tree(forest, root, visited, rounded)
    return rounded


def build_forest(row_flows: FlowGraph) -> FlowGraph:
    """Return a flow without cycles that has the same totals. Every arc is tight, so it also has the same cost."""
    forest: FlowGraph = defaultdict(dict)
    for row, flows in row_flows.items():
        for cluster_node, amount in flows.items():
            path = find_path(forest, row, cluster_node)
            if path:  # it has an odd number of edges: the even ones gain what the odd ones and the new edge lose
                edges = list(pairwise(path))
                shift = min([amount, *(forest[first][second] for first, second in edges[1::2])])
                amount -= shift
                for index, (first, second) in enumerate(edges):
                    set_flow(forest, first, second, forest[first][second] + (-shift if index % 2 else shift))
            if amount:
                set_flow(forest, row, cluster_node, amount)
    return forest


def set_flow(graph: FlowGraph, first: int, second: int, amount: int) -> None:
    graph[first][second] = graph[second][first] = amount
    if amount == 0:
        del graph[first][second], graph[second][first]


def find_path(forest: FlowGraph, start: int, end: int) -> list[int]:
    """Return the nodes from `start` to `end`, or an empty list. It searches the two trees in turns, to end early."""
    start_parents, end_parents = {start: start}, {end: end}
    for _ in zip(visit_tree(forest, start, start_parents), visit_tree(forest, end, end_parents), strict=False):
        if start in end_parents:
            path = [start]
            while path[-1] != end:
                path.append(end_parents[path[-1]])
            return path
    return []


def visit_tree(forest: FlowGraph, root: int, parents: dict[int, int]) -> Iterator[int]:
    """Yield the nodes, each after its parent, and record them in `parents`."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        children = [neighbor for neighbor in forest[node] if neighbor not in parents]
        parents.update(dict.fromkeys(children, node))
        pending += children


def round_tree(forest: FlowGraph, root: int, visited: set[int], labels: np.ndarray) -> None:
    """Label the rows of one tree, from the cluster `root` downwards.

    A cluster's error starts from the decision about its parent row, so it is below the largest supply. Keeping a child
    row raises it and passing the row on lowers it, by amounts that sum to the row's supply. The smaller result is again
    below the largest supply.
    """
    errors: dict[int, int] = defaultdict(int)
    parents = {root: root}
    for node in visit_tree(forest, root, parents):
        visited.add(node)
        if node < 0:
            continue
        flows, parent = forest[node], parents[node]
        supply = sum(flows.values())
        error_without_row = errors[parent] - flows[parent]
        children = [neighbor for neighbor in flows if neighbor != parent]
        is_kept = not children or abs(error_without_row + supply) <= abs(error_without_row)
        target = parent if is_kept else max(children, key=flows.__getitem__)
        labels[node] = ~target
        for cluster_node, amount in flows.items():
            errors[cluster_node] += (supply if cluster_node == target else 0) - amount
