"""The artifact store."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import safetensors.numpy

from components.errors import BadInput
from orchestrator.graph.context import Arrays
from orchestrator.graph.key import Key
from orchestrator.graph.manifest import Blob, Manifest
from orchestrator.graph.series import Stretch
from orchestrator.store import layout
from orchestrator.store.layout import FORMAT
from orchestrator.store.references import Owner, Recording, References
from orchestrator.store.volume import Damaged, DamagedBlob, Volume


class Store:
    """Can be sent to other processes. Opening one writes nothing."""

    def __init__(self, url: str) -> None:
        try:
            self.volume = Volume(url)
            found = json.loads(self.volume.read("store.json") or "{}").get("format", FORMAT)
        except Exception as error:  # each file system has errors of its own
            raise BadInput(f"the store cannot be opened: {error}") from error
        if found != FORMAT:
            raise BadInput(f"the store {self} has format {found}, and this version reads {FORMAT}. Upgrade anyshot3d")
        self.fs, self.root, self.is_local = self.volume.fs, self.volume.root, self.volume.is_local
        self.references = References(self.volume)

    def __str__(self) -> str:
        return str(self.volume)

    def exists(self) -> bool:
        return self.fs.exists(f"{self.root}/store.json")

    def create(self) -> None:
        try:
            with suppress(FileExistsError):
                self.volume.write("store.json", json.dumps({"format": FORMAT}).encode(), replace=False)
            if self.is_local:
                self.volume.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"the store {self} cannot be written to: {error}") from error

    @contextmanager
    def used_by(self, owner: Owner) -> Iterator[Recording]:
        """Keep from `gc` all that this store, or a copy sent from here, looks up or writes.

        What was found before may have gone by now, and must be looked up again.
        """
        self.create()
        try:
            with Recording(self.references, owner) as recording:
                yield recording
        finally:
            self.remove_partial_files()

    def check_shared(self) -> None:
        """Refuse to work in another process's store that is only a folder of the same name here."""
        if not (self.volume.scratch.is_dir() if self.is_local else self.exists()):
            raise BadInput(f"--store: a worker cannot see {self}. Name a folder that every node shares, or s3://...")

    def remove_partial_files(self) -> None:
        """Call once every process that was sent this store has ended."""
        if self.is_local:
            shutil.rmtree(self.volume.scratch, ignore_errors=True)

    def put_blob(self, name: str, arrays: Arrays) -> Blob:
        data = _encode(arrays)
        blob = Blob(name, hashlib.sha256(data).hexdigest(), len(data))
        self.references.add(blob.digest)
        # Compared in full, so that running a step again mends a damaged copy. In a bucket that would save nothing.
        if not (self.is_local and self.volume.read(layout.blob_path(blob)) == data):
            self.volume.write(layout.blob_path(blob), data)
        return blob

    def read_blob(self, blob: Blob) -> Arrays:
        data = self.volume.read(layout.blob_path(blob))
        if data is None or hashlib.sha256(data).hexdigest() != blob.digest:
            trouble = "missing" if data is None else "damaged"
            raise DamagedBlob(f"{self}/{layout.blob_path(blob)} is {trouble}", blob.digest)
        return safetensors.numpy.load(data)

    def put_manifest(self, manifest: Manifest) -> Manifest:
        """Finish a step that was looked up first. If another writer has finished it, return that one's manifest."""
        path, data = layout.manifest_path(manifest.key.place), layout.encode_manifest(manifest)
        try:
            self.volume.write(path, data, replace=False)
        except FileExistsError:
            data = self.fs.cat_file(f"{self.root}/{path}")
        self.volume.remove_one(layout.checkpoint_path(manifest.key))
        return layout.decode_manifest(data, f"{self}/{path}")

    def discard(self, manifest: Manifest) -> None:
        """Forget a result, so that its step can be run again. That writes over its damaged blobs."""
        self.volume.remove_one(layout.manifest_path(manifest.key.place))

    def manifest(self, key: Key) -> Manifest | None:
        return self.manifest_at(key.place)

    def manifest_at(self, place: str) -> Manifest | None:
        return self._load(layout.manifest_path(place))

    def versions(self, key: Key) -> list[Manifest]:
        return self.manifests(f"{key.name}/{key.work_digest}")

    def manifests(self, name: str) -> list[Manifest]:
        """Return every stored result of a step, newest first."""
        found = (self._load(file.path) for file in self.volume.under(f"steps/{name}"))
        return sorted(filter(None, found), key=lambda manifest: -manifest.created)

    def put_link(self, key: Key, stretch: Stretch) -> None:
        self.volume.write(layout.link_path(key, stretch), b"")

    def links(self, key: Key, stretch: Stretch) -> Iterator[tuple[int, Manifest]]:
        """Yield the finished links that end within a stretch, furthest first, each after the epoch at which it ends."""
        files = self.volume.under(f"links/{stretch.series}")
        names = [file.name.split("-") for file in files if layout.LINK.fullmatch(file.path)]
        for end, work, code in sorted(names, key=lambda name: -int(name[0])):
            with suppress(Damaged):
                if stretch.start < int(end) <= stretch.end and (link := self.manifest_at(f"{key.name}/{work}/{code}")):
                    yield int(end), link

    def put_checkpoint(self, key: Key, state: Arrays) -> None:
        self.volume.write(layout.checkpoint_path(key), _encode(state))

    def checkpoint(self, key: Key) -> Arrays | None:
        return self.checkpoint_at(layout.checkpoint_path(key))

    def checkpoint_at(self, path: str) -> Arrays | None:
        data = self.volume.read(path)
        try:
            return None if data is None else safetensors.numpy.load(data)
        except safetensors.SafetensorError as error:
            raise Damaged(f"{self}/{path} is damaged. After `store verify --mend`, its step starts afresh") from error

    def put_history(self, search: str, data: bytes) -> None:
        self.volume.write(f"searches/{search}.json", data)

    def history(self, search: str) -> bytes | None:
        return self.volume.read(f"searches/{search}.json")

    def _load(self, path: str) -> Manifest | None:
        if not (digest := layout.digest_in(path)):
            return None
        # A miss is referred to as well, which covers the checkpoint and the manifest that are to come.
        self.references.add(digest)
        data = self.volume.read(path)
        return None if data is None else layout.decode_manifest(data, f"{self}/{path}")


def _encode(arrays: Arrays) -> bytes:
    # safetensors writes an array's memory as it lies, so it must be in C order.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
