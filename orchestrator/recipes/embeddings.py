"""The step that gives the class embeddings of the zero-shot methods."""

from pathlib import Path
from typing import TYPE_CHECKING

from components.errors import suggest
from components.settings import BadSetting
from orchestrator.graph.step import Step
from orchestrator.recipes.sources import Source, Sources
from orchestrator.recipes.vlm_steps import encoded_text

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps

MODULE = "orchestrator.steps.word_vectors"


def class_embeddings(steps: Steps) -> Step:
    real = _real(steps)
    if not steps.experiment.text.random:
        return real
    settings = {"seed": steps.experiment.seed, "names": steps.names}
    return steps.step("text", "task", settings, {"like": real["text"]}, function=f"{MODULE}:at_random", detail="random")


def _real(steps: Steps) -> Step:
    text, vocabulary = steps.experiment.text, steps.experiment.data.classes
    for name, _ in text.words:
        if name not in vocabulary:
            raise BadSetting("text.words", f"the dataset has no class {name!r}. {suggest(name, vocabulary)}")
    if text.table:
        settings, sources = {"table": text.table, "names": steps.names}, steps.sources.table(text.table, steps.names)
        return steps.step("text", "task", settings, function=f"{MODULE}:from_table", sources=sources, detail="table")
    phrases = tuple(dict(text.words).get(name, name) for name in steps.names)
    files = {kind: path for kind, path in (("glove", text.glove), ("word2vec", text.word2vec)) if path}
    if not files:
        return encoded_text(steps, phrases, "all classes")
    sources = {f"text.{kind}": _digest(steps.sources, f"text.{kind}", path) for kind, path in files.items()}
    function = f"{MODULE}:from_files"
    return steps.step("text", "task", {"phrases": phrases} | files, function=function, sources=sources, detail="words")


def _digest(sources: Sources, field: str, path: Path) -> str:
    return sources.once((field, path), field, lambda: Source(sources.digests.of([path]))).digest
