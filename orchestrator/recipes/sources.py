"""What a run reads from outside the store: found, checked and digested before any step runs."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from components.data.folder.listing import root_of
from components.data.settings import Dataset, FolderSettings, Split
from components.errors import BadInput
from components.parts import build
from components.settings import BadSetting
from components.vlm.feature_files import check_features, feature_file
from components.vlm.hub import model_files, model_folder
from components.vlm.settings import StoredSettings
from components.vlm.table import look_up
from components.vlm.ties import Tie, check_clip
from orchestrator.graph.step import Step
from orchestrator.recipes.surveys import remembered
from orchestrator.store.digests import FileDigests

MISSING = "missing"


@dataclass(frozen=True)
class Source:
    digest: str
    scenes: int = 0
    names: tuple[str, ...] = ()


def _scene_files(data: Dataset, split: Split, names: list[str] | None) -> dict[str, list[Path]]:
    reader = build(data)
    if isinstance(data, FolderSettings):
        root_of(data).is_dir()  # lists a bucket once, and not for each file
    return {name: reader.files(name) for name in (reader.names(split) if names is None else names)}


def _feature_files(folder: Path, scenes: list[str]) -> list[Path]:
    # Asked first, so that a bucket is listed once, and not for each file.
    return [feature_file(folder, scene) for scene in scenes] if folder.is_dir() else []


class Sources:
    """Notes what is missing instead of raising, so that a plan can list all of it."""

    def __init__(self, digests: FileDigests) -> None:
        self.digests = digests
        self.problems: dict[Hashable, BadSetting] = {}
        self.found: dict[Hashable, Source | BadSetting] = {}
        self.readers: dict[Dataset, Any] = {}
        # By id, so that thousands of trials hold one copy of each step that they share.
        self.steps: WeakValueDictionary[str, Step] = WeakValueDictionary()

    def reader(self, data: Dataset) -> Any:
        """Return the dataset's one `Reader`. That of a folder remembers what it finds in the scans."""
        if data not in self.readers:
            memory = [partial(remembered, self.digests)] if isinstance(data, FolderSettings) else []
            self.readers[data] = build(data, *memory)
        return self.readers[data]

    def scenes(self, data: Dataset, split: Split) -> Source:
        def find() -> Source:
            reader = self.reader(data)
            names = reader.names(split)
            if not names and split != "tune":
                use = "the built-in VLM trains on scenes of its own. " if split == "vlm" else ""
                raise BadSetting(split, f"{use}Name at least one scene")
            # A worker would have to open all of a folder's scans to find its scenes, so it is told them.
            told = names if isinstance(data, FolderSettings) else None
            return Source(self.digests.of_found(partial(_scene_files, data, split, told)), len(names), tuple(names))

        return self.once((data, split), "data", find)

    def text_encoder(self, model: Path | str, tie: Tie | None = None) -> dict[str, str]:
        """A model on a hub is known by its name, and one in a folder by its contents."""
        if isinstance(model, str):
            return {}

        def find() -> Source:
            if tie:
                check_clip(model, tie)
            return Source(self.digests.of_found(partial(model_files, model_folder(model))))

        field = "vlm.clip" if tie else "text.encoder"
        return {field: self.once((model, tie), field, find).digest}

    def table(self, path: Path | None, names: tuple[str, ...], field: str = "text.table") -> dict[str, str]:
        def find() -> Source:
            if path is None:
                raise BadInput("name the .npz file with the `names` and `vectors` of the classes")
            look_up(path, names)
            return Source(self.digests.of([path]))

        return {field: self.once((field, path, names), field, find).digest}

    def stored_features(self, vlm: StoredSettings, names: tuple[str, ...], data: Dataset, split: Split) -> str:
        """Return the digest of a split's feature files, once their headers are found to fit the class vectors."""
        # Without either of these there is nothing to check against, and that is noted already.
        ready = MISSING not in (self.scenes(data, split).digest, *self.table(vlm.table, names, "vlm.table").values())

        def find() -> Source:
            if vlm.folder is None or not vlm.folder.is_dir():
                raise BadInput("name the folder that has a .npy file of features for each scene")
            if not (ready and vlm.table):
                return Source(MISSING)
            files = partial(_feature_files, vlm.folder, self.reader(data).names(split))
            found, width = self.digests.of_found(files), look_up(vlm.table, names).shape[1]

            def check() -> None:
                for path in files():
                    check_features(path, width)

            self.digests.check_once(f"features {width} {found}", check)
            return Source(found)

        return self.once((vlm, names, data, split), "vlm.folder", find).digest

    def once(self, identity: Hashable, field: str, find: Callable[[], Source]) -> Source:
        """Return what `find` finds, calling it once for each identity. What it refuses is noted under `field`."""
        if identity not in self.found:
            try:
                self.found[identity] = find()
            except BadSetting as error:
                self.found[identity] = BadSetting(f"{field}.{error.field}", error.cause)
            except BadInput as error:
                self.found[identity] = BadSetting(field, str(error))
        if isinstance(found := self.found[identity], Source):
            return found
        self.problems[identity] = found
        return Source(MISSING)

    def take_problems(self) -> list[BadSetting]:
        """Return what was asked for since the last call and is missing."""
        problems, self.problems = self.problems, {}
        return list(problems.values())
