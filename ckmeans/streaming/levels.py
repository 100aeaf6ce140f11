"""The levels of a stream: its rows hold digests, and its schema holds the text of the levels that a model may keep.

A complete digest would confirm a guess of a name, so a level first gets a prefix of it. Each occurrence extends the
longest matching prefix in its column by one step. A name that occurred once thus adds two bits to what other rows have
stored, and a level that recurs is recognized when its prefix has become too long for chance.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from itertools import compress

import numpy as np

from ..input import Level, Schema, Table
from ..input.levels import encode_levels, sort_levels
from ..preprocessing.levels import OMITTED_LEVEL
from .blocks import map_blocks
from .rows import Rows, create_table

# The bits of a prefix, by its length in steps. The last steps are longer, since chance hardly reaches them.
PREFIX_BITS = np.array([*range(0, 24, 2), 28, 36], np.uint64)
LENGTH_MASK = np.uint64(15)  # these bits of a prefix hold its length, and are all set in a complete digest


def compute_digests(levels: Sequence[Level]) -> np.ndarray:
    """Equal levels have equal digests, as True and 1 do."""
    texts = map(ascii, [int(level) if type(level) is bool else level for level in levels])
    digests = b"".join([blake2b(text.encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<u8") | LENGTH_MASK


MISSING_DIGEST = compute_digests([None])[0]


def encode_digests(table: Table) -> np.ndarray:
    """Return the digest of each row's level in each categorical column."""
    digests = np.empty((table.n_rows, len(table.codes)), np.uint64)
    for column, (levels, codes) in enumerate(zip(table.schema.levels, table.codes, strict=True)):
        is_used, level_digests = np.zeros(len(levels), bool), np.empty(len(levels), np.uint64)
        is_used[codes] = True
        level_digests[is_used] = compute_digests([levels[code] for code in np.flatnonzero(is_used).tolist()])
        digests[:, column] = map_blocks(level_digests.take, codes)
    return digests


def find_digests(digests: np.ndarray, known_digests: np.ndarray) -> np.ndarray:
    """Return the index of each of `digests` in `known_digests`, or −1."""
    if not len(known_digests):
        return np.full(len(digests), -1)
    order = np.argsort(known_digests)
    sorted_digests = known_digests[order]

    def search_block(block: np.ndarray) -> np.ndarray:
        indices = order[np.minimum(np.searchsorted(sorted_digests, block), len(order) - 1)]
        return np.where(known_digests[indices] == block, indices, -1)

    return map_blocks(search_block, digests)


def is_complete(digests: np.ndarray) -> np.ndarray:
    return digests & LENGTH_MASK == LENGTH_MASK


def truncate_digests(digests: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return digests & ~(~np.uint64(0) >> PREFIX_BITS[lengths]) | lengths.astype(np.uint64)


def shorten_digests(
    digests: np.ndarray, is_new: np.ndarray, new_digests: np.ndarray, is_selected: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return one column's `digests`, with prefixes for those of `new_digests` that are not known to recur.

    Also return the mask of those that are. A selected column accepts two rows of one batch, as a fit does.
    """
    indices = find_digests(digests, new_digests)
    counts = np.bincount(indices[is_new] + 1, minlength=len(new_digests) + 1)[1:]
    old_prefixes = digests[~is_complete(digests)]
    all_lengths = np.arange(1, len(PREFIX_BITS))[:, None]
    prefixes = truncate_digests(new_digests, all_lengths)
    is_matched = find_digests(prefixes.ravel(), old_prefixes).reshape(prefixes.shape) >= 0
    lengths = counts + np.where(is_matched, all_lengths, 0).max(axis=0)
    is_recurring = (lengths >= len(PREFIX_BITS)) | (is_selected & (counts > 1)) | (new_digests == MISSING_DIGEST)
    is_recurring[indices[~is_new & (indices >= 0)]] = True
    replacements = np.where(
        is_recurring, new_digests, truncate_digests(new_digests, np.where(is_recurring, 0, lengths))
    )
    digests = np.where(indices >= 0, replacements[indices], digests)

    # The earlier rows of a level get its digest too, where their prefixes are long enough to tell.
    n_other_prefixes = len(old_prefixes) - is_matched.sum(axis=0)
    is_matched &= is_recurring & (np.uint64(1) << PREFIX_BITS[all_lengths] >= n_other_prefixes)
    owners = np.append(np.broadcast_to(new_digests, prefixes.shape)[is_matched], np.uint64(0))
    indices = find_digests(digests, prefixes[is_matched])
    return np.where(indices >= 0, owners[indices], digests), is_recurring


def add_new_levels(
    schema: Schema, batch_schema: Schema, rows: Rows, n_new_rows: int, selected: Collection[int]
) -> tuple[Schema, Rows]:
    """Add the levels of a batch whose text may be stored, and shorten the digests of the others.

    The batch is the first `n_new_rows` of `rows`. A row counts once, whatever its positive weight.
    """
    if not schema.categorical:
        return schema, rows
    ordered = dict(schema.level_orders)
    column_levels, digests = list(schema.levels), rows.digests.copy()
    row_indices = np.flatnonzero(rows.weights)
    for column, position in enumerate(schema.categorical):
        levels = [level for level in batch_schema.levels[column] if level not in schema.code_maps[column]]
        if levels and position not in ordered:
            is_selected = position in selected
            digests[row_indices, column], is_recurring = shorten_digests(
                digests[row_indices, column], row_indices < n_new_rows, compute_digests(levels), is_selected
            )
            levels = [level for level in compress(levels, is_recurring) if is_selected or level is None]
        if levels:
            column_levels[column] = sort_levels((*schema.levels[column], *levels))
    if tuple(column_levels) != schema.levels:
        schema = replace(schema, levels=tuple(column_levels))
    return schema, rows._replace(digests=digests)


def prune_levels(schema: Schema, digests: np.ndarray, selected: Collection[int]) -> Schema:
    """Remove the levels that no row has. A column that is not `selected` keeps only a level that most rows have."""
    if not schema.categorical:
        return schema
    column_levels, ordered = list(schema.levels), dict(schema.level_orders)
    for column, position in enumerate(schema.categorical):
        if position not in ordered:
            levels = schema.levels[column]
            indices = find_digests(digests[:, column], compute_digests(levels))
            counts = np.bincount(indices + 1, minlength=len(levels) + 1)[1:]
            min_count = 1 if position in selected else len(digests) // 2 + 1
            column_levels[column] = tuple(
                level
                for level, count in zip(levels, counts, strict=True)
                if count >= (1 if level is None else min_count)
            )
    return replace(schema, levels=tuple(column_levels))


def decode_table(schema: Schema, rows: Rows) -> Table:
    """Return `rows` as a table in which all levels whose text is not stored are `OMITTED_LEVEL`."""
    column_levels, codes = [], []
    for column, levels in enumerate(schema.levels):
        indices = find_digests(rows.digests[:, column], compute_digests(levels))
        has_omitted = bool((indices < 0).any())
        column_levels.append((OMITTED_LEVEL, *levels) if has_omitted else levels)
        codes.append(indices + 1 if has_omitted else indices)
    return create_table(replace(schema, levels=tuple(column_levels)) if codes else schema, rows, codes)


def create_anonymous_table(table: Table, rows: Rows) -> Table:
    """Replace the levels of the unordered columns with numbers, which tell all complete digests apart."""
    schema, ordered = table.schema, dict(table.schema.level_orders)
    column_levels, codes = list(schema.levels), list(table.codes)
    for column, position in enumerate(schema.categorical):
        if position not in ordered:
            digests = np.where(is_complete(rows.digests[:, column]), rows.digests[:, column], np.uint64(0))
            sorted_digests = np.sort(digests)  # several times faster than the argsort of np.unique(return_inverse=True)
            distinct_digests = sorted_digests[np.append(True, sorted_digests[1:] != sorted_digests[:-1])]
            codes[column] = map_blocks(distinct_digests.searchsorted, digests)
            column_levels[column] = (0 if distinct_digests[0] else OMITTED_LEVEL, *range(1, len(distinct_digests)))
    return replace(table, schema=replace(schema, levels=tuple(column_levels)), codes=codes)


def recode_table(table: Table, schema: Schema) -> Table:
    """Return `table` as `predict` would read it for a model of `schema`, which has the same columns."""
    codes = []
    for levels, matcher, old_codes in zip(table.schema.levels, schema.level_matchers, table.codes, strict=True):
        new_codes = encode_levels(levels, np.arange(len(levels)), matcher.code_map)
        for code in np.flatnonzero(new_codes == matcher.unseen_code).tolist():
            if matcher.code_map and levels[code] != OMITTED_LEVEL:
                new_codes[code] = matcher.find_code(levels[code])
        codes.append(new_codes[old_codes])
    read_missing_levels = partial(table.is_level_missing, row_indices=np.arange(table.n_rows))
    return replace(table, schema=schema, codes=codes, read_missing_levels=read_missing_levels)
