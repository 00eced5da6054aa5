"""The model that a run chose, put together from the keys that it recorded."""

from importlib.metadata import distributions
from typing import Any

from components.data.settings import Classes
from components.errors import BadInput, suggest
from components.inference.folder import PRODUCT, Contents
from orchestrator.graph.context import Arrays
from orchestrator.graph.manifest import Blob, Manifest, content_digest
from orchestrator.masking import public
from orchestrator.recipes.exhibits import EXPORTABLE
from orchestrator.report.page.runs import Run
from orchestrator.store.volume import DamagedBlob

AGAIN = "Run the experiment again, which computes only what is missing"


def chosen_model(run: Run, variant: str | None = None) -> Contents:
    """Return a search's best trial, or the first repeat of a comparison's variant, by default of its first."""
    trial = chosen_trial(run, variant)
    test = _manifest(run, trial["keys"], "test")
    settings = _for_people(test.key.work["settings"])
    if test.key.work["function"] != EXPORTABLE:
        raise BadInput(
            f"{_title(run, trial)} is a baseline with a classifier of its own, which cannot be exported. "
            "The recipes anyshot, gfs_vl and semabc can"
        )
    if "(a path)" in str(settings):
        raise BadInput(f"{_title(run, trial)} has a part that reads a file, which a model folder cannot hold")
    bank, inputs = _manifest(run, trial["keys"], "bank"), test.key.work["inputs"]
    if bank.key.work["inputs"]["weights"] != inputs["weights"]:
        raise BadInput(f"{run.name}: the stored bank was made from other weights than were tested. {AGAIN}")
    parts = {"segmentor": _weights(run, trial["keys"], inputs["weights"]), "bank": _read(run, bank, "bank")}
    parts |= {name: _weights(run, trial["keys"], inputs[name]) for name in ("branches", "novelty") if name in inputs}
    kinds = _kinds(settings["classes"], parts)
    summary = bank.summary["model"]
    record = {
        "classes": list(kinds),
        "kinds": list(kinds.values()),
        "codes": {name: values for name, values in summary["codes"].items() if name in kinds},
        "label_field": summary["label_field"],
        "preprocessing": {"units": "m", "up": "z", "normals": summary["normals"], "spacing": summary["spacing"]},
        **{name: settings.get(name) for name in ("segmentor", "scoring", "heads", "calibration")},
        "provenance": public(_provenance(run, trial)),
    }
    return Contents(record, {name: dict(arrays) for name, arrays in parts.items()})


def chosen_trial(run: Run, variant: str | None = None) -> dict[str, Any]:
    results = run.results
    names = [row["variant"] for row in results.get("variants", ())]
    if variant is not None and variant not in names:
        cause = suggest(variant, names) if names else "It is no comparison."
        raise BadInput(f"--variant: {run.name} has no variant {variant!r}. {cause}")
    own = (row for row in results["trials"] if row.get("variant") == (variant or names[0]))
    trial = next(own, None) if names else results["best"]
    if not (trial and trial.get("test") and trial.get("keys")):
        raise BadInput(f"{run.name} has no tested model yet: its latest run is {results['state']}. {AGAIN}")
    return trial


def _title(run: Run, trial: dict[str, Any]) -> str:
    return f"the variant {trial['variant']!r} of {run.name}" if "variant" in trial else run.name


def _manifest(run: Run, keys: dict[str, str], name: str) -> Manifest:
    if name not in keys or not (manifest := run.manifest(keys[name])):
        raise BadInput(f"{run.name}: {run.store} does not hold the result of its step {name}. {AGAIN}")
    return manifest


def _weights(run: Run, keys: dict[str, str], digest: str) -> Arrays:
    """Weights are found by their contents, since a step that is made again on a GPU gives others under its key."""
    for key in reversed(keys.values()):
        manifest = run.manifest(key)
        blobs: list[Blob] = manifest.outputs.get("weights", []) if manifest else []
        if manifest and content_digest(blobs) == digest:
            return _read(run, manifest, "weights")
    raise BadInput(f"{run.name}: {run.store} no longer holds the weights that were tested. {AGAIN}")


def _read(run: Run, manifest: Manifest, output: str) -> Arrays:
    try:
        return run.store.read_blob(manifest.outputs[output][0])
    except DamagedBlob as error:
        run.store.discard(manifest)
        raise BadInput(f"{run.name}: the result of its step {manifest.key.name} was damaged. {AGAIN}") from error


def _kinds(classes: dict[str, list[str]], parts: dict[str, Arrays]) -> dict[str, str]:
    """Return how each class was learned. A bound such as `seen_only` is scored on classes that it cannot predict."""
    listed = [(name, kind) for kind in vars(Classes()) for name in classes.get(kind, ())]
    if "branches" in parts:
        return dict(listed)
    base, few = (len(parts["segmentor"].get(f"{head}.weight", ())) for head in ("seg_head", "novel_seg_head"))
    return {name: "base" if index < base else kind for index, (name, kind) in enumerate(listed[: base + few])}


def _for_people(settings: Any) -> Any:
    """Leave out the digests that a key holds of each part's constants."""
    if not isinstance(settings, dict):
        return settings
    return {name: _for_people(value) for name, value in settings.items() if name != "(code)"}


def _provenance(run: Run, trial: dict[str, Any]) -> dict[str, Any]:
    """A model is made to be passed on, so this names no store, server or user."""
    results = run.results
    return {
        "run": results["name"],
        "identity": results.get("identity"),
        "version": next((package.version for package in distributions(name=PRODUCT)), None),
        "data": results["data"],
        "seed": trial["params"].get("seed", results["seed"]),
        **{name: trial.get(name) for name in ("variant", "params", "tune", "test", "keys")},
    }
