"""Loss curves. They have an MLflow experiment of their own, so that they stay out of the lists that are compared."""

from orchestrator.graph.manifest import Manifest
from orchestrator.graph.plain import flatten
from orchestrator.tracking.runs import Record, Runs
from orchestrator.tracking.text import key_name


class TrainingRuns:
    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self.ids: dict[str, str] = {}

    def of(self, manifest: Manifest) -> str | None:
        """Return the run that holds a step's curves. Every trial and every search that uses the step shares it."""
        if "curves" not in manifest.summary:
            return None
        if manifest.key.digest not in self.ids:
            self.ids[manifest.key.digest] = self._record(manifest)
        return self.ids[manifest.key.digest]

    def settle(self) -> bool:
        """Delete doubles, and return whether one of them was in use here."""
        kept = {key: self.runs.only({"key": key}) for key in self.ids}
        before = self.ids
        self.ids = {key: before[key] for key, run in kept.items() if run and run.info.run_id == before[key]}
        return self.ids != before

    def _record(self, manifest: Manifest) -> str:
        key = manifest.key
        earlier = self.runs.only({"key": key.digest})
        if earlier and earlier.info.status == "FINISHED":
            return earlier.info.run_id
        record = Record(
            f"{key.name} {key.digest[:8]}",
            {"kind": "training", "step": key.name, "key": key.digest, "device": manifest.device},
            {name: value for name, value in flatten(key.work["settings"]).items() if not name.endswith("(code)")},
            [
                (key_name(name), value, step)
                for name, curve in manifest.summary["curves"].items()
                for step, value in curve
            ],
        )
        if earlier:
            self.runs.update(earlier.info.run_id, record)
        run_id = earlier.info.run_id if earlier else self.runs.create(record, manifest.created - manifest.seconds)
        self.runs.client.set_terminated(run_id, end_time=round(1000 * manifest.created))
        return run_id
