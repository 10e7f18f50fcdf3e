"""Where answers are kept, and the questions that lead to them."""

import time
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

QUESTIONS = 10_000
_OVERHEAD_BYTES = 300


@dataclass(frozen=True, slots=True)
class Entry:
    content: bytes
    expires_at: float


@dataclass(frozen=True, slots=True)
class Question:
    key: str
    scope: str
    expires_at: float
    vector: NDArray[np.float32]
    text: str = ""
    """Kept only if it is to be logged."""


class Answers:
    """The least recently used go first, and pinned ones last."""

    def __init__(self, most_bytes: int) -> None:
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._free = most_bytes
        self.pinned: set[str] = set()

    def get(self, key: str) -> Entry | None:
        entry = self._entries.get(key)
        if entry is None or entry.expires_at <= time.time():
            return None
        self._entries.move_to_end(key)
        return entry

    def put(self, key: str, entry: Entry) -> None:
        self._free += _size(self._entries.pop(key, None)) - _size(entry)
        self._entries[key] = entry
        while self._free < 0:
            loose = (each for each in self._entries if each not in self.pinned)
            self._free += _size(self._entries.pop(next(loose, None) or next(iter(self._entries))))


class Questions:
    """The latest ones, searched exhaustively: ten thousand take about a millisecond."""

    def __init__(self, width: int, most: int = QUESTIONS) -> None:
        self._slots: dict[str, int] = {}
        self._known: list[tuple[str, str] | None] = [None] * most
        self._scopes, self._expiry = np.zeros(most, "S64"), np.zeros(most)
        self._vectors = np.zeros((most, width), np.float32)
        self._added = 0

    def add(self, question: Question) -> None:
        """Raises ValueError for a vector that this embedding model cannot have made."""
        vector = question.vector
        # One that is too long, or has a NaN, would come out nearest to every question.
        with np.errstate(all="ignore"):
            if vector.shape != self._vectors.shape[1:] or not abs(vector @ vector - 1) < 0.01:
                raise ValueError("The vector is of another width, or not of length one.")
        if (slot := self._slots.get(question.key)) is None:
            slot, self._added = self._added % len(self._known), self._added + 1
            if oldest := self._known[slot]:
                del self._slots[oldest[0]]
        self._slots[question.key], self._known[slot] = slot, (question.key, question.text)
        self._scopes[slot], self._expiry[slot] = question.scope.encode(), question.expires_at
        self._vectors[slot] = vector

    def nearest(self, scope: str, vector: NDArray[np.float32]) -> tuple[float, str, str] | None:
        """Its score, key and text."""
        used = slice(self._added)
        eligible = (self._scopes[used] == scope.encode()) & (self._expiry[used] > time.time())
        if not eligible.any():
            return None
        scores = np.where(eligible, self._vectors[used] @ vector, -2)
        best = self._known[slot := int(scores.argmax())]
        return (float(scores[slot]), *best) if best else None


def _size(entry: Entry | None) -> int:
    return len(entry.content) + _OVERHEAD_BYTES if entry else 0
