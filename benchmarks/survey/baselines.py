"""Each step of each baseline, on rooms with ten times the points and the voxels."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.survey.growth import FACTOR
from benchmarks.survey.steps import compared, denser, more, seconds_of_steps
from benchmarks.timing import Row


def recipes(times: int) -> dict[str, list[str]]:
    """The trainings are cut short. Heads, graphs and words have their full size."""
    crop = f"crop: {1000 * times}"
    batches, readout = f"{{epochs: 2, batch_size: 2, {crop}}}", "training: {steps: 30}"
    own = {
        "seen_only": "",
        "attmpti": f"episodes: {{steps: 2, {crop}}}",
        "pifs": f"training: {batches}, tuning: {{steps: 4, batch_size: 2, {crop}}}",
        "capl": f"training: {batches}",
        "gw": f"training: {batches}",
        "coseg": f"episodes: {{steps: 2, {crop}}}",
        "semabc": "",
        "sv_seg": "",
        "3dgenz": "",
        "devise": readout,
        "zslpc": readout,
    }
    return {kind: [f"recipe={{kind: {kind}, {settings}}}"] for kind, settings in own.items()}


def rows(folder: Path) -> Iterator[Row]:
    seconds_of_steps(folder / "imports", {"first": ["recipe=seen_only"]}, more(1))
    sizes = (seconds_of_steps(folder / str(times), recipes(times), more(1) + denser(times)) for times in (1, FACTOR))
    yield from compared(*sizes)
