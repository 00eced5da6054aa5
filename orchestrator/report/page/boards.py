"""Leaderboards: of the tested models, and of a search's trials."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.report.page.runs import Model, Run, qualified
from orchestrator.report.page.tables import Table, percent
from orchestrator.report.results import all_trials, search_trials
from orchestrator.report.searches import findings
from orchestrator.report.terminal import short, spelled
from orchestrator.report.wording import MEANS

BEST_TRIALS = 15


@dataclass(frozen=True)
class Search:
    name: str
    metric: str
    trials: list[dict[str, Any]]
    described: dict[str, Any]
    """Its entry of `searches` in the results."""

    @property
    def fields(self) -> list[str]:
        return list(self.described["space"])

    @property
    def tally(self) -> str:
        states = Counter(trial["state"] for trial in self.trials)
        return ", ".join(f"{count:,} {state}" for state, count in states.most_common())

    @property
    def findings(self) -> list[str]:
        return findings({"metric": self.metric, "searches": [self.described]})

    def score(self, trial: dict[str, Any]) -> float | None:
        return trial["tune"][self.metric] if trial["tune"] else None

    def role(self, trial: dict[str, Any]) -> str:
        roles = {"chosen": self.described["winner"]}
        if first := self.described["paper"]:
            roles["paper" if first["published"] else "start"] = first["params"]
        return ", ".join(role for role, params in roles.items() if params == trial["params"])


def searches_of(runs: Sequence[Run]) -> list[Search]:
    return [
        Search(qualified(runs, run, search["variant"]), run.results["metric"], trials, search)
        for run in runs
        for search in run.results["searches"]
        if (trials := search_trials(run.results, search))
    ]


def measured(scores: Sequence[dict[str, Any] | None]) -> dict[str, str]:
    """Return the means that some of these scores have. With one kind of novel class, `novel` says it all."""
    found = {name: title for name, title in MEANS.items() if any(own and own.get(name) is not None for own in scores)}
    kinds = found.keys() & {"miou_few_shot", "miou_distilled", "miou_zero_shot"}
    return {name: title for name, title in found.items() if len(kinds) > 1 or name not in kinds}


def ranking_metric(models: Sequence[Model]) -> str:
    metric = models[0].run.results["metric"]
    return metric if any(model.test[metric] is not None for model in models) else "miou_all"


def model_board(models: Sequence[Model]) -> Table:
    means, metric = measured([model.test for model in models]), ranking_metric(models)

    def cell(model: Model, name: str) -> str:
        interval = model.interval.get(name)
        return percent(model.test[name]) + ("" if interval is None else f" ± {interval:.1f}")

    ranked = sorted(models, key=lambda model: -(model.test[metric] or 0))
    rows = [
        [str(rank), model.name, str(len(model.keys)), *(cell(model, name) for name in means)]
        for rank, model in enumerate(ranked, start=1)
    ]
    return Table(["rank", "name", "runs", *means.values()], rows, labels=2, bars=range(3, 3 + len(means)))


def trial_board(search: Search) -> Table:
    """The best trials, and the paper's values wherever they rank."""
    scored = [trial for trial in search.trials if trial["tune"]]
    ranked = sorted(scored, key=lambda trial: -(search.score(trial) or 0))
    shown = {rank: trial for rank, trial in enumerate(ranked, start=1) if rank <= BEST_TRIALS or search.role(trial)}
    means, fields = measured([trial["tune"] for trial in shown.values()]), search.fields
    rows = [
        [
            f"{rank} ({role})" if (role := search.role(trial)) else str(rank),
            *(short(trial["params"][field]) for field in fields),
            *(percent(trial["tune"][name]) for name in means),
        ]
        for rank, trial in shown.items()
    ]
    header = ["rank", *fields, *means.values()]
    return Table(header, rows, labels=1 + len(fields), bars=range(1 + len(fields), len(header)))


def every_trial(runs: Sequence[Run]) -> Table:
    """Unrounded, for further work."""
    trials = [(qualified(runs, run, row.get("variant")), row) for run in runs for row in all_trials(run.results)]
    fields = list(dict.fromkeys(field for _, trial in trials for field in trial["params"]))
    scores = [(split, name) for split in ("tune", "test") for name in MEANS]

    def row(name: str, trial: dict[str, Any]) -> list[str]:
        params = [spelled(trial["params"][field]) if field in trial["params"] else "" for field in fields]
        found = [(trial.get(split) or {}).get(mean) for split, mean in scores]
        return [name, trial["state"], *params, *("" if value is None else repr(value) for value in found)]

    return Table(["name", "state", *fields, *map("/".join, scores)], [row(*trial) for trial in trials], labels=2)
