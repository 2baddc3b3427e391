"""Helm's own records of its releases."""

import gzip
import json
from base64 import b64decode

from linkerd_stack.cluster.client import Client, Object, api_path

DESCRIPTION = "Managed by linkerd-stack"


def release_records(client: Client, namespace: str, release: str) -> list[Object]:
    """The Secret of each revision, oldest first."""
    records = client.list(api_path("v1", "secrets", namespace), labelSelector=f"owner=helm,name={release}")
    return sorted(records, key=lambda record: int(record["metadata"]["labels"]["version"]))


def decode_release(record: Object) -> Object:
    return dict(json.loads(gzip.decompress(b64decode(b64decode(record["data"]["release"])))))


def forget_retained_release(client: Client, namespace: str, release: str) -> None:
    """Drops the record of a release that this stack once kept, so that an install can take its objects over again."""
    records = release_records(client, namespace, release)
    if records and decode_release(records[-1])["info"].get("description") == DESCRIPTION:
        for metadata in (record["metadata"] for record in records):
            client.delete(api_path("v1", "secrets", namespace, metadata["name"]), metadata["uid"])
