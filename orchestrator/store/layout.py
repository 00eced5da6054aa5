"""Where things lie in a store, and how a manifest is written. docs/store.md has the whole layout."""

import json
import re
from contextlib import suppress
from dataclasses import fields

from orchestrator.graph.key import Key, key_digest
from orchestrator.graph.manifest import Blob, Manifest
from orchestrator.graph.series import Stretch
from orchestrator.store.checksums import Damaged, unseal

FORMAT = 1
_DIGEST = "([0-9a-f]{64})"
MANIFEST = re.compile(rf"steps/[^/]+/{_DIGEST}/{_DIGEST}\.json")
LINK = re.compile(rf"links/\w+/\d+-{_DIGEST}-{_DIGEST}")
CHECKPOINT = re.compile(rf"checkpoints/{_DIGEST}")
BLOB = re.compile(rf"blobs/\w\w/{_DIGEST}\.safetensors")


def blob_path(blob: Blob) -> str:
    return f"blobs/{blob.digest[:2]}/{blob.digest}.safetensors"


def manifest_path(place: str) -> str:
    return f"steps/{place}.json"


def link_path(key: Key, stretch: Stretch) -> str:
    return f"links/{stretch.series}/{stretch.end}-{key.work_digest}-{key.code_digest}"


def checkpoint_path(key: Key) -> str:
    return f"checkpoints/{key.digest}"


def digest_in(path: str) -> str:
    """Return the digest that runs refer to a file by, which is a blob's own or a key's. A stranger's file has none."""
    if match := MANIFEST.fullmatch(path) or LINK.fullmatch(path):
        return key_digest(*match.groups())
    match = BLOB.fullmatch(path) or CHECKPOINT.fullmatch(path)
    return match[1] if match else ""


def encode_manifest(manifest: Manifest) -> bytes:
    key = {"digest": manifest.key.digest, "work": manifest.key.work, "code": manifest.key.code}
    values = {field.name: getattr(manifest, field.name) for field in fields(manifest)}
    return json.dumps({"format": FORMAT} | values | {"key": key}).encode()


def decode_manifest(data: bytes) -> Manifest:
    record = json.loads(data)
    values = {field.name: record[field.name] for field in fields(Manifest) if field.name in record}
    values["key"] = Key(record["key"]["work"], record["key"]["code"])
    values["outputs"] = {name: [Blob(*blob) for blob in blobs] for name, blobs in record["outputs"].items()}
    return Manifest(**values)


def manifest_in(sealed: bytes, path: str) -> Manifest | None:
    """Return None if the file is damaged, or is another key's."""
    with suppress(Damaged):
        manifest = decode_manifest(unseal(sealed, path))
        if manifest_path(manifest.key.place) == path:
            return manifest
    return None
