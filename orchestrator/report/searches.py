"""What a search found, as `results.json` has it and in words."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from components.training.metrics import scores
from orchestrator.graph.ledger import Ledger
from orchestrator.report.terminal import short
from orchestrator.report.uncertainty import scene_difference
from orchestrator.search.course import Strand
from orchestrator.search.trial import Attempt
from orchestrator.store.store import Store


def describe_search(strand: Strand, ledger: Ledger, store: Store) -> dict[str, Any]:
    variant = strand.variant
    return {
        "variant": variant.name,
        "space": variant.space,
        "observed": list(variant.observers),
        "tiers": [[axis.field for axis in tier.axes] for tier in strand.tiers],
        "winner": strand.winner.trial.params if strand.winner else None,
        "inert": strand.inert,
        "notices": strand.notices,
        "paper": _paper(strand, ledger, store),
    }


def findings(results: Mapping[str, Any]) -> list[str]:
    """Return what a reader must know before trusting a search's winner."""
    return [
        f"{search['variant']}: {line}" if search["variant"] else line
        for search in results["searches"]
        for line in _findings(search, results["metric"])
    ]


def in_words(difference: Mapping[str, Any]) -> str:
    if difference["interval"] is None:
        return f"{difference['mean']:+.1f} (noise unknown)"
    return f"{difference['mean']:+.1f} ± {difference['interval']:.1f}" + (
        "" if difference["clear"] else " (within noise)"
    )


def listed(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{field} {short(value)}" for field, value in params.items())


def _findings(search: Mapping[str, Any], metric: str) -> Iterator[str]:
    for field in search["observed"]:
        if isinstance(search["space"][field], dict):
            low, high = search["space"][field]["uniform"]
            yield f"The similarities that were observed give {field} the range {low:g} to {high:g}."
    yield from search["notices"]
    if search["inert"]:
        yield f"These searched settings changed nothing: {', '.join(search['inert'])}."
    if not (paper := search["paper"]):
        return
    whose = "the paper's" if paper["published"] else "the starting"
    values, gap = f"{whose} values ({listed(paper['params'])})", paper["difference"]
    if gap["mean"] <= 0:
        yield f"No trial is better than {values}."
    elif gap["clear"]:
        yield f"The best trial is ahead of {values} on the tune scenes: {metric} {in_words(gap)}."
    else:
        yield f"The best trial is not shown to be better than {values}: {metric} {in_words(gap)}."


def _paper(strand: Strand, ledger: Ledger, store: Store) -> dict[str, Any] | None:
    """Compare the winner with the paper's values, where a trial has those."""
    variant, winner = strand.variant, strand.winner
    first = next((attempt for attempt in strand.attempts if attempt.point == variant.start), None)
    if not (winner and first and first.tune(ledger)):
        return None
    trial = winner.trial

    def matrices(attempt: Attempt) -> np.ndarray | None:
        brief = ledger.manifest(attempt.trial.pipeline.score)
        manifest = store.manifest(brief.key) if brief else None
        blobs = manifest.outputs.get("confusion") if manifest else None
        return store.read_blob(blobs[0])["matrices"] if blobs else None

    def score(matrix: np.ndarray) -> float:
        return scores(matrix, trial.pipeline.classes, trial.experiment.scoring)[variant.search.metric] or 0.0

    ours, theirs = matrices(winner), matrices(first)
    alike = (first.trial.pipeline.tune_scenes, first.trial.experiment.scoring) == (
        trial.pipeline.tune_scenes,
        trial.experiment.scoring,
    )
    if ours is None or theirs is None or not alike:
        gap = {"mean": (strand.score(winner) or 0.0) - (strand.score(first) or 0.0), "interval": None, "clear": False}
    else:
        gap = scene_difference(ours, theirs, score, rivals=max(_models(strand, ledger) - 1, 1))
    published = len(variant.published) == len(variant.axes)
    return {"params": first.trial.params, "tune": first.tune(ledger), "published": published, "difference": gap}


def _models(strand: Strand, ledger: Ledger) -> int:
    """Return how many distinct trained models the winner was picked from."""
    finished = (attempt for attempt in strand.attempts if attempt.tune(ledger))
    return len(
        {
            tuple(found.key.digest for found in ledger.behind(attempt.trial.requests) if "curves" in found.summary)
            for attempt in finished
        }
    )
