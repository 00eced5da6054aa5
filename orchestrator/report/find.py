"""Finds a recorded run by its name: in the work folder, or else in the store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from jinja2 import TemplateError

from components.errors import BadInput, suggest
from orchestrator.places import Places
from orchestrator.report.page.runs import REWRITE, Run, read_experiment, read_results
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


@contextmanager
def blaming_damage(places: Places, runs: Sequence[Run]) -> Iterator[None]:
    """A run's files have no checksum, but the store's copy has. If the work fails, name a file that differs from it."""
    try:
        yield
    except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError, TemplateError) as error:
        for run in runs:
            if fault := _unlike_its_copy(run, places.run_folder(run.entry)):
                cause = f"{type(error).__name__}: {error!s:.100}"
                raise BadInput(f"{fault} ({cause}). {REWRITE}") from error
        raise


def _unlike_its_copy(run: Run, folder: Path) -> str | None:
    kept = None
    with suppress(Damaged):
        kept = stored.read(run.store.volume, run.entry)
    if kept is None:
        return f"{folder / 'results.json'} may be damaged: the store has no copy to check it against"
    if kept.results != run.results:
        return f"{folder / 'results.json'} is damaged"
    return None if kept.experiment == run.experiment else f"{folder / 'experiment.yaml'} is damaged"


def with_experiment(places: Places, given: str | None) -> Places:
    """For commands that read no experiment file: MLflow's experiment as given, or as the latest run here has set it."""
    files = [path for path in places.run_folder("").glob("*/experiment.yaml") if path.is_file()]
    if files and not given:
        with suppress(BadInput, OSError):
            match read_experiment(max(files, key=lambda path: path.stat().st_mtime).parent):
                case {"mlflow": {"experiment": str(name)}}:
                    given = name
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
