"""Finds pretrained models. Imports no torch, so that a run can check for one before it starts."""

from pathlib import Path

from components.errors import BadInput
from components.refusals import refusing

SMALL_FILES = ["*.json", "*.txt", "*.model"]
# In order of preference. OpenAI's CLIP may come as the second alone, which is read as any checkpoint is.
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


def model_folder(model: Path | str) -> Path:
    """Return the model's folder. A name that has been downloaded before causes no request."""
    folder = model if isinstance(model, Path) else _cached(model) or _download(model)
    if not _is_model(folder):
        raise BadInput(f"{model} is not a transformers model with a config.json and weights")
    return folder


def model_files(folder: Path) -> list[Path]:
    return sorted([*(path for pattern in SMALL_FILES for path in folder.glob(pattern)), *weight_files(folder)])


def weight_files(folder: Path) -> list[Path]:
    return next((found for pattern in WEIGHTS if (found := sorted(folder.glob(pattern)))), [])


def _is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() and bool(weight_files(folder))


def _cached(name: str) -> Path | None:
    try:
        folder = _snapshot(name, local_files_only=True)
    except (OSError, ValueError):
        return None
    return folder if _is_model(folder) else None


def _download(name: str) -> Path:
    # A proxy's refusal and a broken transfer come as errors of the HTTP client, which are no `OSError`.
    with refusing(f"{name!r} is no folder, and could not be downloaded from Hugging Face"):
        return _snapshot(name, local_files_only=False)


def _snapshot(name: str, local_files_only: bool) -> Path:
    """Fetch the weights in one format only."""
    from huggingface_hub import snapshot_download

    for weights in WEIGHTS:
        patterns = [*SMALL_FILES, weights]
        folder = Path(snapshot_download(name, allow_patterns=patterns, local_files_only=local_files_only))
        if _is_model(folder):
            break
    return folder
