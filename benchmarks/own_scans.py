"""`python -m benchmarks.own_scans S3DIS FOLDER`: what a run learns from real rooms saved as a folder of LAS files.

It prints two results for the indoor template, with no VLM: how much of what is `other` is found when three classes are
named, and what five example files of each of three classes teach. FOLDER keeps the files and the store.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.runs import ROOT, InProcess
from components.data.classes import class_names
from components.data.rooms.practice import write_las
from components.data.settings import IGNORE, OTHER, S3DISSettings
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests

CLASSES = S3DISSettings.classes
THREE = ("floor", "wall", "chair")
NOVEL = ("table", "window", "board")
UNUSED = ("beam", "column", "sofa")
EXAMPLES = 5
SURROUNDINGS = 1.0
"""Metres that a scan with a mask shows around its object."""


def save_rooms(s3dis: Path, folder: Path) -> tuple[list[str], dict[str, dict[str, list[str]]]]:
    """Save the splits of s3dis.yaml, and return their overrides and each kind of example of each novel class.

    The examples come from the rooms of its VLM, which nothing else uses here, and then from the training rooms.
    """
    splits = yaml.safe_load((ROOT / "experiments" / "s3dis.yaml").read_text())["data"]
    examples: dict[str, dict[str, list[str]]] = {kind: {name: [] for name in NOVEL} for kind in ("masks", "cut-outs")}
    for split in ("vlm", "train", "tune", "test"):
        for room in splits[split]:
            coord, color, label = (np.load(s3dis / room / f"{field}.npy") for field in ("coord", "color", "segment"))
            stem, label = Path(room).name, label.reshape(-1)
            if split != "vlm":
                write_las(folder / "scans" / split / f"{stem}.las", coord, color, classification=label)
            for name in NOVEL if split in ("vlm", "train") else ():
                own = label == CLASSES.index(name)
                if own.sum() > 100 and len(examples["masks"][name]) < EXAMPLES:
                    low, high = coord[own].min(axis=0) - SURROUNDINGS, coord[own].max(axis=0) + SURROUNDINGS
                    near = ((coord >= low) & (coord <= high))[:, :2].all(axis=1)
                    file = f"{name}_{stem}.las"
                    masked = write_las(folder / "masks" / file, coord[near], color[near], user_data=own[near])
                    examples["masks"][name].append(f"{masked}#user_data")
                    examples["cut-outs"][name].append(
                        str(write_las(folder / "cut-outs" / file, coord[own], color[own]))
                    )
    named = [f"data.root={folder / 'scans'}", "data.label_field=classification", "data.tune=tune", "data.test=test"]
    return named, examples


def measure(folder: Path, overrides: list[str], split: str) -> dict[str, Any]:
    study = read_study(ROOT / "experiments" / "indoor.yaml", overrides, FileDigests(folder / "digests.json"))
    if study.missing:
        raise study.missing[0]
    pipeline, compute = study.trials[0].pipeline, InProcess(folder / "store")
    manifest = compute(pipeline.score if split == "tune" and pipeline.score else pipeline.test)
    scores = manifest.summary["scores"]
    if OTHER in (names := class_names(pipeline.classes)):
        row = compute.store.read_blob(manifest.outputs["confusion"][0])["matrices"].sum(axis=0)[names.index(OTHER)]
        scores = scores | {"other_found": float(100 * row[names.index(OTHER)] / row.sum())}
    return scores


def main() -> None:
    runs = ("other", "masks", "cut-outs")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.own_scans", description=__doc__)
    parser.add_argument("s3dis", type=Path, help="the rooms of experiments/s3dis.yaml, in Pointcept's layout")
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*", help="more settings, as key=value")
    parser.add_argument("--split", choices=("tune", "test"), default="test")
    parser.add_argument("--only", choices=runs, action="append")
    options = parser.parse_args()
    folder = options.folder.resolve()
    named, examples = save_rooms(options.s3dis, folder)

    def show(title: str, labels: list[str], *more: str) -> None:
        mapped = f"data.labels={json.dumps(dict(enumerate(labels)))}"
        scores = measure(folder, [*named, mapped, *more, *options.overrides], options.split)
        figures = {name: value for name, value in (scores | scores["iou"]).items() if isinstance(value, float)}
        print(f"{title}: {', '.join(f'{name} {value:.1f}' for name, value in figures.items())}", flush=True)

    for run in options.only or runs:
        if run == "other":
            show("three classes and other", [name if name in THREE else OTHER for name in CLASSES])
            continue
        for recipe in ("anyshot", "support_only"):
            labels = [IGNORE if name in UNUSED else name for name in CLASSES]
            show(f"{run}, {recipe}", labels, f"recipe={recipe}", f"support.examples={json.dumps(examples[run])}")


if __name__ == "__main__":
    main()
