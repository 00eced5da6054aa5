"""Every finished result in a store, read without referring to any."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.graph.manifest import Blob, Manifest
from orchestrator.store import layout
from orchestrator.store.volume import File, Volume


class Result(NamedTuple):
    file: File
    key: str
    blobs: list[Blob] | None
    """None if the manifest is damaged."""

    @property
    def step(self) -> str:
        return self.file.path.split("/")[1]


def own_files(volume: Volume, folder: str) -> list[tuple[File, str]]:
    """Return the files that the store itself put in a folder, each with the digest that runs refer to it by."""
    return [(file, digest) for file in volume.under(folder) if (digest := layout.digest_in(file.path))]


def read_manifests(volume: Volume, files: list[File]) -> Iterator[tuple[File, Manifest | None]]:
    """Yield None for one that is damaged, and nothing for one that has gone."""
    for file, data in zip(files, volume.read_each(file.path for file in files), strict=True):
        if data is not None:
            yield file, layout.manifest_in(data, file.path)


def stored_results(volume: Volume, known: Iterable[Result] = ()) -> list[Result]:
    """Those that are `known` are read again only if their files have changed."""
    keys, before = dict(own_files(volume, "steps")), {result.file: result for result in known}
    read = read_manifests(volume, [file for file in keys if file not in before])
    new = [Result(file, keys[file], manifest.blobs if manifest else None) for file, manifest in read]
    return [before[file] for file in keys if file in before] + new


def sizes_in(results: Iterable[Result]) -> dict[str, int]:
    """Return the bytes of each manifest and blob by digest, so that a blob that several share counts once."""
    sizes: dict[str, int] = {}
    for result in results:
        sizes |= {result.key: result.file.size} | {blob.digest: blob.size for blob in result.blobs or ()}
    return sizes


def size_of(results: Iterable[Result]) -> int:
    return sum(sizes_in(results).values())
