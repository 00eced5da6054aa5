"""The artifact store."""

import errno
import hashlib
import io
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import safetensors.numpy

from components.errors import BadInput
from orchestrator.graph.context import Arrays
from orchestrator.graph.key import Key
from orchestrator.graph.manifest import Blob, Manifest
from orchestrator.graph.series import Stretch
from orchestrator.store import layout
from orchestrator.store.cache import node_cache
from orchestrator.store.checksums import warn_once
from orchestrator.store.layout import FORMAT
from orchestrator.store.references import Owner, Recording, References
from orchestrator.store.volume import Damaged as Damaged
from orchestrator.store.volume import DamagedBlob, Volume


class Store:
    """Can be sent to other processes. Opening one writes nothing."""

    def __init__(self, url: str) -> None:
        try:
            self.volume = Volume(url)
            found = json.loads(self.volume.read_record("store.json") or "{}").get("format", FORMAT)
        except Exception as error:  # each file system has errors of its own
            cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
            raise BadInput(f"the store cannot be opened: {cause}") from error
        if found != FORMAT:
            raise BadInput(f"the store {self} has format {found}, and this version reads {FORMAT}. Upgrade anyshot3d")
        self.fs, self.root, self.is_local = self.volume.fs, self.volume.root, self.volume.is_local
        self.references = References(self.volume)

    def __str__(self) -> str:
        return str(self.volume)

    def exists(self) -> bool:
        return not {"store.json", "steps"}.isdisjoint(self.volume.names())

    def create(self) -> None:
        try:
            if self.volume.read_record("store.json") is None:
                self.volume.write_record("store.json", json.dumps({"format": FORMAT}).encode())
            if self.is_local:
                self.volume.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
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
        if not self.is_local:
            node_cache().add(blob.digest, io.BytesIO(data))
        return blob

    def read_blob(self, blob: Blob) -> Arrays:
        copy = io.BytesIO()
        is_cached = not self.is_local and node_cache().copy_out(blob.digest, copy)
        data = copy.getvalue() if is_cached else self.volume.read(layout.blob_path(blob))
        if data is None or hashlib.sha256(data).hexdigest() != blob.digest:
            trouble = "missing" if data is None else "damaged"
            raise DamagedBlob(f"{self}/{layout.blob_path(blob)} is {trouble}", blob.digest)
        if not (self.is_local or is_cached):
            node_cache().add(blob.digest, io.BytesIO(data))
        return safetensors.numpy.load(data)

    def is_sound(self, blob: Blob) -> bool:
        """Looks at the durable copy, whatever this node has cached."""
        return hashlib.sha256(self.volume.read(layout.blob_path(blob)) or b"").hexdigest() == blob.digest

    def put_manifest(self, manifest: Manifest) -> Manifest:
        """Finish a step that was looked up first. If another writer has finished it, return that one's manifest."""
        path, data = layout.manifest_path(manifest.key.place), layout.encode_manifest(manifest)
        winner = None
        try:
            self.volume.write_record(path, data, replace=False)
        except FileExistsError:
            if not (winner := self._read_manifest(path)):
                self.volume.write_record(path, data)
        self.volume.remove_one(layout.checkpoint_path(manifest.key))
        return winner or layout.decode_manifest(data)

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
            if stretch.start < int(end) <= stretch.end and (link := self.manifest_at(f"{key.name}/{work}/{code}")):
                yield int(end), link

    def put_checkpoint(self, key: Key, state: Arrays) -> None:
        self.volume.write_record(layout.checkpoint_path(key), _encode(state))

    def checkpoint(self, key: Key) -> Arrays | None:
        data = self.volume.read_record(layout.checkpoint_path(key))
        return None if data is None else safetensors.numpy.load(data)

    def put_history(self, search: str, data: bytes) -> None:
        self.volume.write_record(f"searches/{search}.json", data)

    def history(self, search: str) -> bytes | None:
        return self.volume.read_record(f"searches/{search}.json")

    def _load(self, path: str) -> Manifest | None:
        if not (digest := layout.digest_in(path)):
            return None
        # A miss is referred to as well, which covers the checkpoint and the manifest that are to come.
        self.references.add(digest)
        return self._read_manifest(path)

    def _read_manifest(self, path: str) -> Manifest | None:
        if (data := self.volume.read(path)) is None:
            return None
        if not (manifest := layout.manifest_in(data, path)):
            warn_once(f"{self}/{path} is damaged, and is not used.")
        return manifest


def _encode(arrays: Arrays) -> bytes:
    # safetensors writes an array's memory as it lies, so it must be in C order.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
