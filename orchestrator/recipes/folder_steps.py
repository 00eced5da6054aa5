"""What the graph has only on a folder of scans: more fields for each point, and example files."""

from typing import TYPE_CHECKING, Any

from components.backbones.settings import Network
from components.data.examples import ExampleFile
from components.data.folder import proposals
from components.data.ground import ground_cell
from components.data.settings import FolderSettings, Split
from components.errors import BadInput
from components.settings import BadSetting
from orchestrator.graph.step import Step
from orchestrator.recipes.sources import MISSING, Source

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps


def check_inputs(steps: Steps) -> None:
    """Refuse a network that reads what the scenes do not have."""
    data = steps.experiment.data
    for section, network in _networks(steps).items():
        if not isinstance(data, FolderSettings):
            if own := sorted({"intensity", "above_ground"}.intersection(network.inputs)):
                raise BadSetting(f"{section}.inputs", f"only data.dataset: folder has {own[0]}")
        elif "height" in network.inputs:
            raise BadSetting(f"{section}.inputs", "`height` would depend on how a scan was cut. Use `above_ground`")
        elif steps.sources.scenes(data, "train").digest != MISSING:
            try:
                proposals.check_inputs(steps.sources.reader(data).surveys, network.inputs, network.bright)
                proposals.check_scales(steps.sources.reader(data).surveys, network.voxel_size)
            except BadSetting as error:
                raise BadSetting(f"{section}.{error.field}", error.cause) from error


def point_fields(steps: Steps) -> dict[str, Any]:
    """Return the settings that say which fields a scene gets: those that something may read."""
    networks = _networks(steps).values()
    inputs = {name for network in networks for name in network.inputs}
    cells = (ground_cell(network.voxel_size) for network in networks if "above_ground" in network.inputs)
    has_vlm = steps.experiment.vlm and steps.new
    normals = "estimated" if "normal" in inputs or has_vlm else "none"
    return {"normals": normals, "intensity": "intensity" in inputs, "ground": next(cells, None)}


def examples_step(steps: Steps) -> Step:
    data, train, sources = steps.experiment.data, steps.train, steps.sources
    # No path is in a key, so each example's name carries what says which points it marks.
    files = tuple(
        (f"{name} {number} in {path.name}", steps.names.index(name), path)
        for name, paths in steps.examples.items()
        for number, path in enumerate(paths, start=1)
    )

    def find() -> Source:
        splits: tuple[Split, ...] = ("tune", "test")
        scans = {
            sources.reader(data).files(scene)[0]: split
            for split in splits
            for scene in sources.scenes(data, split).names
        }
        scored = {sources.digests.of([scan]): split for scan, split in scans.items()}
        for _, _, path in files:
            if split := scored.get(sources.digests.of(ExampleFile.of(path).files[:1])):
                raise BadInput(f"{path} is a scan of the {split} split, whose scores it would flatter")
        return Source(sources.digests.of([file for *_, path in files for file in ExampleFile.of(path).files]))

    found = {"support.examples": sources.once((data, files), "support.examples", find).digest}
    settings = {"data": data, "segmentor": steps.experiment.segmentor, "files": files} | point_fields(steps)
    inputs = {name: train[name] for name in ("points", "labels", "truth")}
    return steps.step("examples", "task", settings, inputs, sources=found, cost=train.cost + len(files))


def _networks(steps: Steps) -> dict[str, Network]:
    found = {"segmentor": steps.experiment.segmentor, "vlm.network": getattr(steps.experiment.vlm, "network", None)}
    teaches = steps.new
    return {name: own for name, own in found.items() if isinstance(own, Network) and (teaches or name == "segmentor")}
