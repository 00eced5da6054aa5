"""The Python API. The commands call the same functions. Each imports what it needs, so importing this is instant."""

# Without it, `inspect.signature` fails on the types that are imported only for the type checker.
from __future__ import annotations

import os
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from components.data.formats.settings import TILE_VOXELS, Options, Units, Up
from components.errors import BadInput
from components.refusals import expanded
from components.vlm.settings import Text
from orchestrator.collector import uncollected

if TYPE_CHECKING:
    import numpy as np

    from components.data.examples import Example
    from components.inference.exported import Exported
    from components.inference.passes import Labelled
    from orchestrator.places import Places

__all__ = ["BadInput", "Model", "export", "load_model", "run"]

DEFAULT_WORKDIR = Path("~/anyshot3d")
Given = Path | str | Mapping[str, Any]
"""An example: a file, spelled as for the command, or arrays by the names that `predict` takes, and maybe a `mask`."""


def run(
    experiment: Path | str,
    overrides: Sequence[str] = (),
    *,
    workdir: Path | str | None = None,
    store: str | None = None,
    keep: Collection[str] = (),
    redo: Collection[str] = (),
) -> dict[str, Any]:
    """Run or resume an experiment, with overrides such as `labels.tau=0.7`. Return what `results.json` holds."""
    from orchestrator.report.summary import print_heading, print_summary
    from orchestrator.report.terminal import open_console
    from orchestrator.runner.run import Run
    from orchestrator.search.expand import read_study
    from orchestrator.store.digests import FileDigests
    from orchestrator.store.references import Owner
    from orchestrator.store.store import Store

    if threading.current_thread() is not threading.main_thread():
        raise BadInput("`run` handles Ctrl-C and redirects the process's output, so call it from the main thread")
    places, console = _places(workdir, store), open_console()
    study = read_study(expanded(experiment), _listed(overrides), FileDigests(places.digests))
    stored = Store(places.store)
    invocation = Run(study, places, stored, _listed(keep), _listed(redo))
    invocation.check()
    print_heading(console, study)
    owner = Owner.here(study.experiment.name, study.experiment.seed, invocation.identity, places.workdir)
    with stored.used_by(owner) as recording:
        results = invocation.carry_out(console)
        recording.state, recording.used = results["state"], [step["key"] for step in results["steps"]]
    print_summary(console, results, places)
    invocation.recorder.say_what_lacks()
    return results


def export(
    name: str,
    folder: Path | str,
    *,
    variant: str | None = None,
    workdir: Path | str | None = None,
    store: str | None = None,
) -> dict[str, Any]:
    """Write the best model of the run `name` as a folder, and return what its `model.json` says of it."""
    from components.inference.folder import check_destination, write_folder
    from orchestrator.report.find import blaming_damage, find_run
    from orchestrator.report.model import chosen_model

    folder = expanded(folder)
    check_destination(folder)
    found = find_run(places := _places(workdir, store), name)
    with blaming_damage(places, [found]):
        contents = chosen_model(found, variant)
    write_folder(folder, contents)
    return contents.record


@uncollected()
def load_model(folder: Path | str, *, device: str = "cpu", trust_code: bool = False) -> Model:
    """Load an exported model. With `trust_code`, it may name a backbone of your own, which is then imported."""
    from components.inference.exported import load_exported

    return Model(load_exported(folder, device, trust_code))


@dataclass(frozen=True, repr=False)
class Model:
    """An exported model. It never changes: `register` returns another."""

    exported: Exported

    def __repr__(self) -> str:
        return f"Model(classes={self.classes})"

    @property
    def classes(self) -> tuple[str, ...]:
        """The names, in the order of the labels."""
        return self.exported.card.classes

    @property
    def provenance(self) -> dict[str, Any]:
        """The run and its scores, and under `registered` what was found out about each added class."""
        return self.exported.card.provenance

    def predict(
        self,
        coord: np.ndarray,
        color: np.ndarray | None = None,
        normal: np.ndarray | None = None,
        intensity: np.ndarray | None = None,
        *,
        units: Units | None = None,
        up: Up | None = None,
        anyway: bool = False,
        tile: int = TILE_VOXELS,
    ) -> Labelled:
        """Return the (N,) `label` and `confidence` of (N, 3) points. One that is not finite gets -1 and 0."""
        from components.inference.labelling import label_arrays

        options = Options(units=units, up=up, anyway=anyway, tile=tile)
        return label_arrays(self.exported.model, self.exported.card, coord, color, normal, intensity, options)

    def register(
        self,
        examples: Mapping[str, Given | Sequence[Given]] | None = None,
        names: Sequence[str] = (),
        *,
        units: Units | None = None,
        up: Up | None = None,
        columns: Sequence[str] | None = None,
        anyway: bool = False,
        encoder: Path | str = Text.encoder,
        seed: int = 0,
    ) -> Model:
        """Return this model with more classes: those that `examples` show, and then those known by `names` alone."""
        from components.inference.exported import from_contents
        from components.registration.register import check_names, register

        def embed(classes: Sequence[str]) -> np.ndarray:
            from components.vlm.text import TextEncoder

            folder = expanded(encoder)
            return TextEncoder(folder if folder.exists() else encoder).embed(classes, Text.prompt)

        examples, names = examples or {}, _listed(names)
        check_names(self.classes, [*examples, *names])
        read = {name: [_example(one, name, columns) for one in _listed(own)] for name, own in examples.items()}
        contents = register(self.exported, read, names, embed, Options(units=units, up=up, anyway=anyway), seed)
        # Whatever code it names was loaded with this model.
        return Model(from_contents(contents, str(self.exported.model.segmentor.device), trust_code=True))

    def save(self, folder: Path | str) -> None:
        """Write it into a new or empty folder, or over another model."""
        from components.inference.folder import write_folder

        write_folder(expanded(folder), self.exported.contents)


def _example(given: Given, name: str, columns: Sequence[str] | None) -> Example:
    from components.data.examples import example_of_arrays, read_example

    if isinstance(given, Mapping):
        return example_of_arrays(given, f"an example of {name!r}")
    if not isinstance(given, str | Path):
        raise BadInput(f"an example of {name!r} must be a path, or a dict of arrays such as `coord` and `color`")
    return read_example(expanded(given), columns)


def _listed(given: Any) -> list[Any]:
    """One string is one item, and not a list of letters."""
    return [given] if isinstance(given, str | Path | Mapping) else list(given)


def _places(workdir: Path | str | None, store: str | None) -> Places:
    from orchestrator.places import Places

    workdir = workdir or os.environ.get("ANYSHOT3D_WORKDIR") or DEFAULT_WORKDIR
    return Places.of(Path(workdir), store or os.environ.get("ANYSHOT3D_STORE"))
