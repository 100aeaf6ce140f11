"""Matches values to the levels of a fit, allowing for differences in whitespace, case and Unicode form."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .levels import Level, as_level, strip_text


def fold_case(text: str) -> str:
    """Remove the differences in case, spacing and Unicode form."""
    return unicodedata.normalize("NFKC", " ".join(text.split())).casefold()


def index_text_levels(levels: Iterable[tuple[Level, int]], normalize: Callable[[str], str]) -> dict[str, int]:
    """Map normalized text to its code, given (level, code) pairs. Text that several levels share is omitted."""
    code_by_key: dict[str, int | None] = {}
    for level, code in levels:
        if isinstance(level, str):
            key = normalize(level)
            code_by_key[key] = None if key in code_by_key else code
    return {key: code for key, code in code_by_key.items() if code is not None}


def has_case_variants(levels: Iterable[Level]) -> bool:
    keys = [fold_case(level) for level in levels if isinstance(level, str)]
    return len(set(keys)) < len(keys)


def match_case_variants(levels: Sequence[Level], is_kept: np.ndarray) -> np.ndarray:
    """For each level, the code of the only kept level that equals it except for case, or else its own code."""
    kept_codes = index_text_levels(((levels[code], code) for code in np.flatnonzero(is_kept).tolist()), fold_case)
    codes = np.arange(len(levels))
    for code in np.flatnonzero(~is_kept).tolist():
        if isinstance(level := levels[code], str):
            codes[code] = kept_codes.get(fold_case(level), code)
    return codes


class LevelMatcher:
    """Finds the codes of values in one categorical column. The indexes for inexact matches are built on first use."""

    def __init__(self, code_map: dict[Level, int]) -> None:
        self.code_map = code_map
        self.unseen_code = len(code_map)

    @cached_property
    def code_by_stripped_text(self) -> dict[str, int]:
        return index_text_levels(self.code_map.items(), strip_text)

    @cached_property
    def code_by_folded_text(self) -> dict[str, int]:
        return index_text_levels(self.code_map.items(), fold_case)

    def find_code(self, value: Any) -> int:
        """The code of the level that equals `value`, or else of the only one that does except for whitespace or case.

        Exact matches take precedence, because a format 1 model can have both "red" and " red".
        """
        level = as_level(value)
        if level in self.code_map:
            return self.code_map[level]
        if not isinstance(level, str):
            return self.unseen_code
        if isinstance(value, bytes) and (text := value.decode(errors="backslashreplace")) in self.code_map:
            return self.code_map[text]  # format 1 decoded bytes without escaping whitespace
        if (text := strip_text(level)) in self.code_by_stripped_text:
            return self.code_by_stripped_text[text]
        return self.code_by_folded_text.get(fold_case(level), self.unseen_code)
