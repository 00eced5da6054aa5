"""What a run prints before it starts, and when it has ended."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from orchestrator.graph.plain import choice_name
from orchestrator.places import Places
from orchestrator.report.comparison import LEGEND, cells
from orchestrator.report.results import all_trials
from orchestrator.report.searches import findings, listed
from orchestrator.report.terminal import counted, duration, short
from orchestrator.report.wording import MEANS_BY_KIND, absent_classes, classes_by_kind, failed_trials, kept_steps
from orchestrator.search.study import Study
from orchestrator.search.variant import Variant

BEST_TRIALS = 5


def new_table(*headers: str | Column) -> Table:
    return Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def print_heading(console: Console, study: Study) -> None:
    experiment, first = study.experiment, study.variants[0]
    seeds = dict.fromkeys(trial.experiment.seed for variant in study.variants for trial in variant.first_finals)
    searched = f" over {', '.join(study.searched)}" if study.searched else ""
    if study.is_comparison:
        what = f"{counted(len(study.variants), 'variant')} of {counted(len(first.repeats), 'run')} each"
        what += (
            f", after a search of {_budget(max(study.variants, key=lambda v: v.budget))}{searched}" if searched else ""
        )
    else:
        what = f"{choice_name(type(experiment.recipe))}, {_budget(first)}{searched}"
    preset = "" if experiment.preset == "paper" else f", preset {experiment.preset}"
    console.print(f"{experiment.name}: {what}{preset}, seed {', '.join(map(str, seeds))}")
    # A job starts in another folder than its submitter, perhaps with another copy of the file.
    for number, (path, digest) in enumerate(study.files.items()):
        console.print(f"{'Extends' if number else 'File'}: {path} (SHA-256 {digest[:16]})", soft_wrap=True)
    console.print(f"Data: {experiment.data.description}.")
    if study.vlms or study.trials[0].pipeline.classes.few_shot:
        console.print(f"VLM: {'; '.join(study.vlms) or 'none'}.")
    if study.trials[0].pipeline.classes.zero_shot:
        text = experiment.text
        source = text.table or " and ".join(str(path) for path in (text.glove, text.word2vec) if path) or text.encoder
        console.print(f"Class embeddings: {'random' if text.random else source}.")
    for notice in study.notices:
        console.print(f"Notice: {notice}")


def _budget(variant: Variant) -> str:
    trials, search = counted(variant.budget, "trial"), variant.search
    if not variant.is_adaptive:
        return trials
    limits = [trials] if search.trials or not search.minutes else []
    return "up to " + " or ".join(limits + ([duration(60 * search.minutes)] if search.minutes else []))


def print_summary(console: Console, results: dict[str, Any], places: Places) -> None:
    (_print_comparison if "variants" in results else _print_search)(console, results)
    if results["searches"]:
        console.print("", results["protocol"], *findings(results), sep="\n")
    for line in absent_classes(results["absent"]):
        console.print(line)
    _print_ending(console, results, places)


def _print_comparison(console: Console, results: dict[str, Any]) -> None:
    for split in ("tune", "test"):
        if any(row[split] for row in results["variants"]):
            title = f"\nThe {split} split of {results['data']}"
            header, *rows = cells(results["variants"], split, results["metric"])
            table = new_table(header[0], *(Column(name, justify="right") for name in header[1:]))
            for row in rows:
                table.add_row(*row)
            console.print(title, style="bold")
            console.print(table)
    console.print(LEGEND)
    for kind, names in classes_by_kind(results).items():
        console.print(f"{kind}: {names}")
    for search in results["searches"]:
        if search["winner"]:
            console.print(f"{search['variant']} chose {listed(search['winner'])}.")
    for row in results["variants"]:
        own = [trial for trial in results["trials"] if trial["variant"] == row["variant"]]
        if biases := [short(trial["chosen"]["bias"]) for trial in own if "chosen" in trial]:
            console.print(f"{row['variant']} chose the bias {', '.join(biases)}.")


def _print_search(console: Console, results: dict[str, Any]) -> None:
    best = results["best"]
    if best and len(results["trials"]) > 1:
        finished = [trial for trial in results["trials"] if trial["tune"]]
        top = sorted(finished, key=lambda trial: -(trial["tune"][results["metric"]] or 0))[:BEST_TRIALS]
        console.print(f"\nBest trials by {results['metric']}, on the tune scenes (mIoU, %)", style="bold")
        rows = [([short(value) for value in trial["params"].values()], trial["tune"]) for trial in top]
        console.print(_scores_table(_short_names(list(best["params"])), rows))
    if best and best["test"]:
        console.print(f"\nThe chosen trial, seed {results['seed']}, on {results['data']} (mIoU, %)", style="bold")
        console.print(_scores_table(["split"], [([split], best[split]) for split in ("tune", "test") if best[split]]))
        console.print("\nTest IoU by class (%)", style="bold")
        for kind, names in results["classes"].items():
            if names:
                ious = ", ".join(f"{name} {_score(best['test']['iou'][name])}" for name in names)
                console.print(f"{kind.replace('_', '-')}: {ious}")


def _print_ending(console: Console, results: dict[str, Any], places: Places) -> None:
    steps, folder = results["steps"], places.run_folder(results["name"])
    computed = sum(not step["cached"] for step in steps)
    took = duration(results["wall_seconds"])
    console.print(f"\nComputed {counted(computed, 'step')}, and found {len(steps) - computed} in the store, in {took}.")
    for line in kept_steps(steps):
        console.print(line)
    trials = all_trials(results)
    if pruned := sum(trial["state"] == "pruned" for trial in trials):
        console.print(f"{pruned} of {counted(len(trials), 'trial')} stopped at a rung of fine-tuning.")
    for error in (*failed_trials(trials), *results["errors"]):
        console.print(error, style="red")
    console.print(f"Report   {folder / 'report' / 'report.html'}", soft_wrap=True)
    console.print(f"Results  {folder / 'results.json'}", soft_wrap=True)
    console.print(f"Log      {folder / 'run.log'}", soft_wrap=True)
    console.print(f"MLflow   {places.how_to_browse()}", soft_wrap=True)


def _scores_table(headers: Sequence[str], rows: Sequence[tuple[Sequence[str], dict[str, Any]]]) -> Table:
    table = new_table(*headers)
    means = [name for name in MEANS_BY_KIND if any(scores[name] is not None for _, scores in rows)]
    for name in means:
        table.add_column(MEANS_BY_KIND[name], justify="right")
    for labels, scores in rows:
        table.add_row(*labels, *(_score(scores[name]) for name in means))
    return table


def _short_names(fields: Sequence[str]) -> list[str]:
    ends = [field.rpartition(".")[2] for field in fields]
    return [end if ends.count(end) == 1 else field for field, end in zip(fields, ends, strict=True)]


def _score(value: float | None) -> str:
    return "not measured" if value is None else f"{value:.1f}"
