"""The rounds that a search has finished, kept in the store so that a later invocation goes on from them."""

import json
from typing import NamedTuple

from orchestrator.search.space import Point
from orchestrator.store.store import Store

FORMAT = 1


class Round(NamedTuple):
    points: list[Point]
    seconds: float
    is_grid: bool = False


class History:
    """Holds no score: those come from the steps, which are in the store already."""

    def __init__(self, store: Store, name: str, saves: bool) -> None:
        self.store, self.name, self.saves = store, name, saves
        record = json.loads(store.history(name) or "{}")
        self.rounds = [Round(**entry) for entry in record.get("rounds", [])]
        self.space: dict | None = record.get("space")

    @property
    def seconds(self) -> float:
        return sum(entry.seconds for entry in self.rounds)

    def add(self, finished: Round, space: dict) -> None:
        self.rounds.append(finished)
        self.space = space
        record = {"format": FORMAT, "space": space, "rounds": [entry._asdict() for entry in self.rounds]}
        if self.saves:
            self.store.put_history(self.name, json.dumps(record).encode())
