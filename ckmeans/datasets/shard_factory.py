"""Selects the class of shard for dense or sparse rows."""

from __future__ import annotations

from .shard import Shard


def get_shard_class(is_sparse: bool) -> type[Shard]:
    if not is_sparse:
        return Shard
    from .sparse_shard import SparseShard

    return SparseShard
