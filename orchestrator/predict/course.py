"""Labels all the files, and says what came of them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from time import monotonic
from typing import Any

from rich.console import Console
from rich.table import Column

from components.errors import BadInput
from components.inference.card import Card
from components.inference.exported import Exported
from components.training.metrics import scores
from orchestrator.engine.cluster import cluster_address
from orchestrator.predict.one import Outcome, attempt
from orchestrator.predict.request import FORMAT, Job, Request
from orchestrator.predict.spread import on_cluster
from orchestrator.report.summary import new_table
from orchestrator.report.terminal import counted
from orchestrator.report.wording import MEANS_BY_KIND

QUIET_SECONDS = 3


def label_files(
    request: Request, exported: Exported, jobs: Sequence[Job], console: Console
) -> tuple[dict[str, Any], list[str]]:
    """Return the summary of all that were labelled, and a message for each that was not."""
    if cluster_address() and len(jobs) > 1:
        ending = on_cluster(request, jobs)
    else:
        ending = ((job, attempt(request, exported, job, _teller(console, job))) for job in jobs)
    ended = {}
    with closing(ending):
        for job, outcome in ending:
            ended[job] = outcome
            place = f"[{len(ended)}/{len(jobs)}] " if len(jobs) > 1 else ""
            if isinstance(outcome, Outcome):
                points, notes = outcome.summary["points"], outcome.summary["notes"]
                console.print(f"{place}{job.scan.name}: {points:,} points, written to {job.target}", *notes, sep="\n")
            elif place:
                console.print(f"{place}{job.scan.name} failed")
    outcomes = [outcome for job in jobs if isinstance(outcome := ended[job], Outcome)]
    problems = [str(outcome) for job in jobs if isinstance(outcome := ended[job], BadInput)]
    return _total(exported.card, outcomes), problems


def print_total(console: Console, total: dict[str, Any]) -> None:
    files, found = total["files"], total["scores"]
    finite, points, scored = (sum(file[key] for file in files) for key in ("finite_points", "points", "scored_points"))
    columns = [Column(name, justify="right") for name in ("Points", "Share", *["IoU"] * bool(found))]
    table = new_table(Column("Label", justify="right"), "Class", *columns)
    for label, (name, count) in enumerate(total["points"].items()):
        iou = [_percent(found["iou"][name])] if found else []
        table.add_row(str(label), name, f"{count:,}", f"{count / max(finite, 1):.1%}", *iou)
    if points > finite:
        table.add_row("-1", "(not finite)", f"{points - finite:,}")
    console.print(table)
    if found:
        known = [file for file in files if file["scored_points"]]
        means = ", ".join(
            f"{name} {_percent(found[key])}" for key, name in MEANS_BY_KIND.items() if found[key] is not None
        )
        console.print(f"mIoU: {means}")
        console.print(f"Scored against {known[0]['truth']}, on {scored:,} points of {counted(len(known), 'scan')}.")
    console.print("Beside each output are its legend and counts (.json) and its picture (.png).")


def _total(card: Card, outcomes: list[Outcome]) -> dict[str, Any]:
    """The scores are those of one confusion matrix for all the files, as in a run."""
    files, matrices = [outcome.summary for outcome in outcomes], [one.matrix for one in outcomes if one.matrix.any()]
    return {
        "format": FORMAT,
        "points": {name: sum(file["legend"][i]["points"] for file in files) for i, name in enumerate(card.classes)},
        "scores": scores(sum(matrices[1:], matrices[0]), card.split, card.scoring, card.classes) if matrices else None,
        "files": files,
    }


def _teller(console: Console, job: Job) -> Callable[[str], None]:
    """Return a function that prints progress, once in a while. A small scan is done before its first line."""
    last = monotonic()

    def tell(state: str) -> None:
        nonlocal last
        if monotonic() - last >= QUIET_SECONDS:
            console.print(f"{job.scan.name}: {state}")
            last = monotonic()

    return tell


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
