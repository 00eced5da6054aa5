"""Finds a recorded run by its name: in the work folder, or else in the store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from components.errors import BadInput, suggest
from orchestrator.places import Places
from orchestrator.report.page.runs import Run, read_experiment, read_results
from orchestrator.store import results as stored
from orchestrator.store.store import Store
from orchestrator.store.volume import Damaged


def find_run(places: Places, name: str) -> Run:
    """`name` is NAME or NAME/history/ID. An ID may be cut short, as long as it names one entry."""
    root = places.run_folder("")
    # As a shell completes it, the name comes with the path before it.
    given = Path(name).resolve()
    wanted = given.relative_to(root).as_posix() if given.is_relative_to(root) and given.is_dir() else name.rstrip("/")
    local = [
        path.parent.relative_to(root).as_posix()
        for pattern in ("*/results.json", "*/history/*/results.json")
        for path in sorted(root.glob(pattern))
    ]
    if entry := _one(wanted, local):
        return _from_folder(places, entry)
    store = Store(places.store)
    remote = stored.entries(store.volume)
    try:
        if (entry := _one(wanted, remote)) and (kept := stored.read(store.volume, entry)):
            return Run(_title(entry), kept.results, kept.experiment, store, entry)
    except Damaged as error:
        raise BadInput(str(error)) from error
    if not local and not remote:
        raise BadInput(f"--workdir: {places.workdir} holds no run, and nor does the store {store}")
    raise BadInput(f"NAME: there is no run {name!r} in {root} or in {store}. {suggest(wanted, [*local, *remote])}")


def with_experiment(places: Places, given: str | None) -> Places:
    """For commands that read no experiment file: MLflow's experiment as given, or as the latest run here has set it."""
    files = sorted(places.run_folder("").glob("*/experiment.yaml"), key=lambda path: path.stat().st_mtime)
    if files and not given:
        with suppress(BadInput, OSError):
            given = read_experiment(files[-1].parent).get("mlflow", {}).get("experiment")
    return replace(places, experiment=given or places.experiment)


def _one(wanted: str, known: Sequence[str]) -> str | None:
    found = [own for own in known if own == wanted or ("/history/" in wanted and own.startswith(wanted))]
    if len(found) > 1:
        raise BadInput(f"NAME: {wanted!r} names more than one run: {', '.join(found)}")
    return found[0] if found else None


def _from_folder(places: Places, entry: str) -> Run:
    folder = places.run_folder(entry)
    results = read_results(folder)
    recorded = results["store"]
    # A work folder that was moved has taken its store along.
    moved = "://" not in recorded and not Path(recorded).is_dir()
    store = Store(places.store if places.store_is_given or moved else recorded)
    return Run(_title(entry), results, read_experiment(folder), store, entry)


def _title(entry: str) -> str:
    name, _, earlier = entry.partition("/history/")
    return f"{name}@{earlier[:8]}" if earlier else name
