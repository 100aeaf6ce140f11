"""Builds the bitmaps of rank_bitmap.pxd in Python. They take 2 bits for each possible member."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

WORD_BITS = 32
BYTE_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class RankBitmap(NamedTuple):
    """A set of integers. The rank of a member is the number of smaller members."""

    words: np.ndarray  # uint32, with a row for each `RankWord`

    @classmethod
    def from_members(cls, members: np.ndarray, end: int) -> RankBitmap:
        """`members` must be distinct and below `end`."""
        words = np.zeros((end // WORD_BITS + 2, 2), np.uint32)
        word_indices = members // WORD_BITS
        np.add.at(words[:, 0], word_indices, np.uint32(1) << (members % WORD_BITS).astype(np.uint32))
        np.add.at(words[1:, 1], word_indices, np.uint32(1))
        np.cumsum(words[:, 1], dtype=np.uint32, out=words[:, 1])
        return cls(words)

    def find_ranks(self, values: np.ndarray) -> np.ndarray:
        """Return the int32 rank of each value, or −1 if it is not a member."""
        values = values.astype(np.uint32)
        bits, ranks = self.words.take(values // WORD_BITS, axis=0).T
        bits = bits << WORD_BITS - 1 - values % WORD_BITS  # drops the larger members, and makes the value's the top bit
        # The multiplication adds the four bytes in the top one.
        counts = BYTE_BIT_COUNTS[bits.view(np.uint8)].view(np.uint32) * np.uint32(0x01010101) >> 24
        return ((ranks + counts) * (bits >> WORD_BITS - 1)).astype(np.int32) - 1


def find_distinct_columns(columns: np.ndarray) -> np.ndarray:
    """Return the distinct `columns`, ascending."""
    sorted_columns = np.sort(columns)  # several times faster than `np.unique`
    return np.append(sorted_columns[:1], sorted_columns[1:][sorted_columns[1:] > sorted_columns[:-1]])


def compact_columns(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `columns`, ascending, and the index of each column among them."""
    stored_columns = find_distinct_columns(columns)
    return stored_columns, RankBitmap.from_members(stored_columns, int(columns.max(initial=0)) + 1).find_ranks(columns)
