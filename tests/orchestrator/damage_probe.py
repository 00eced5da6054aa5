"""Steps that take no time, and leave every kind of file in a store."""

import numpy as np

from orchestrator.graph.context import Shard
from orchestrator.graph.series import STATE


def read(context, path):
    context.progress(0)
    yield Shard("data", {"values": np.array(path.read_text().split(), dtype=float)})


def train(context, epochs, data):
    state = dict(context.checkpoint() or {"step": np.array(0), "weights": np.zeros(200)})
    while state["step"] < epochs:
        state = {"step": np.array(state["step"] + 1), "weights": state["weights"] + data[0]["values"].mean()}
        context.progress(state["step"] / epochs, state.copy)
    yield Shard(STATE, state)


def score(context, state):
    context.summary["scores"] = state[0]["weights"].tolist()
    yield Shard("score", {"sum": np.array(state[0]["weights"].sum())})
