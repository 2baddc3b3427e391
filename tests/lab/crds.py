"""The real CRDs as text, from the reference data or else from the charts."""

import json
from functools import cache

from tests.lab.helm import Helm
from tests.lab.programs import UPSTREAM, MissingError, charts


@cache
def linkerd():
    return _from_reference("linkerd-2.20/crds.yaml") or _from_chart("2.20", "linkerd-crds", {})


@cache
def cert_manager():
    values = {"crds": {"enabled": True}}
    return _from_reference("cert-manager-1.21/*.yaml") or _from_chart("cert-manager", "cert-manager", values)


def _from_reference(pattern):
    return "\n---\n".join(path.read_text("utf-8") for path in sorted(UPSTREAM.glob(pattern)))


def _from_chart(version, name, values):
    try:
        objects = Helm().template(charts(version) / name, values)
    except MissingError as missing:
        raise MissingError("api", f"helm and charts/{version} for the CRDs") from missing
    crds = [each for each in objects if each["kind"] == "CustomResourceDefinition"]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": crds})
