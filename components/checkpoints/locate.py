"""Finds a checkpoint's file. Imports no torch, so that a run can check for one before it starts."""

from pathlib import Path

from components.errors import BadInput
from components.refusals import refusing


def checkpoint_file(source: Path | str) -> Path:
    """Return the file at a `Path`, or the one that a `str` names on Hugging Face, as `owner/repo/path/in/repo.pth`.

    A name that has been downloaded before causes no request.
    """
    if isinstance(source, str):
        return _from_hub(source)
    if not source.is_file():
        raise BadInput(f"{source} is a folder, not a checkpoint" if source.is_dir() else f"{source} does not exist")
    return source


def hub_address(name: str) -> tuple[str, str]:
    """Return the repository, and the file's path in it. Causes no request."""
    parts = name.split("/")
    if len(parts) < 3 or {"", ".", ".."} & set(parts):
        raise BadInput(f"{name!r} is no file, and no Hugging Face name of the form owner/repo/path/in/repo.pth")
    return "/".join(parts[:2]), "/".join(parts[2:])


def _from_hub(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, file = hub_address(name)
    with refusing(f"{name!r} is no file, and could not be downloaded from Hugging Face"):
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
