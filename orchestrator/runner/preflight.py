"""Checks that spare a run which cannot end well."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from components.checkpoints.locate import checkpoint_file
from components.data.classes import class_names
from components.errors import BadInput, suggest
from components.settings import BadSetting
from components.training.metrics import scores
from components.vlm.hub import model_folder
from components.vlm.ties import check_clip
from orchestrator.engine.capacity import check_groups, fit
from orchestrator.engine.cluster import cluster_address, local_node
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.step import Step
from orchestrator.search.study import Study


def check_step_names(study: Study, keep: Collection[str], redo: Collection[str] = ()) -> None:
    known = list(dict.fromkeys(step.name for step in study.steps))
    for option, names in (("--keep", keep), ("--redo", redo)):
        for name in names:
            if name not in known:
                raise BadInput(f"{option}: this run has no step {name!r}. {suggest(name, known)}")
    if both := set(keep) & set(redo):
        raise BadInput(f"{min(both)} is named by both --keep and --redo")


def check_resources(study: Study) -> None:
    """A cluster that is joined can only be asked once it has been."""
    check_groups(study.experiment.resources, study.steps)
    if not cluster_address():
        fit(replace(study.experiment.resources, autoscaling=False), study.threads, [local_node()])


def check_text_encoders(pending: Collection[Step]) -> None:
    """Fetch those that are on a hub, and refuse a CLIP that is not its VLM's."""
    texts = [step.settings for step in pending if step.name == "text" and "encoder" in step.settings]
    for encoder, tie in dict.fromkeys((settings["encoder"], settings.get("tie")) for settings in texts):
        try:
            model_folder(encoder)
            if tie:
                check_clip(encoder, tie)
        except BadInput as error:
            raise BadSetting("vlm.clip" if tie else "text.encoder", str(error)) from error


def check_checkpoints(pending: Collection[Step]) -> None:
    """Fetch those that are on a hub."""
    for step in pending:
        if isinstance(name := step.settings.get("checkpoint"), str):
            try:
                checkpoint_file(name)
            except BadInput as error:
                raise BadSetting(f"{step.name}.checkpoint", str(error)) from error


def check_metric(study: Study, ledger: Ledger) -> None:
    """Refuse a search for a score that its classes, or the points that `tune` has of them, cannot give."""
    searched = (trial for variant in study.variants if variant.axes for trial in variant.examples if not trial.tested)
    for scenes, trial in {trial.pipeline.tune_scenes: trial for trial in searched}.items():
        classes, found = trial.pipeline.classes, ledger.manifest(scenes)
        counts = [found.summary["points"][name] if found else 1 for name in class_names(classes)]
        if scores(np.diag(counts), classes, trial.experiment.scoring)[study.metric] is None:
            where = "the tune scenes have" if found else "this run has"
            cause = f"{study.metric} cannot be measured: {where} none of the classes that it needs"
            raise BadSetting("search.metric", cause)
