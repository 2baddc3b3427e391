"""What a pod reads from the cluster: its volumes' files and its containers' environment."""

import base64
import re
import shutil
import tempfile
from functools import reduce
from pathlib import Path


class NotYetError(Exception):
    """The pod names a Secret or ConfigMap that does not exist."""


class Inputs:
    def __init__(self, node, pod, address, folder):
        self._node, self._folder = node, folder
        self._pod = pod | {"status": {"podIP": address, "podIPs": address}}
        self._namespace = pod["metadata"]["namespace"]
        self._tokens, self._written = {}, {}

    def volume(self, name):
        return self._folder / name

    def write_volumes(self):
        for volume in self._pod["spec"].get("volumes", []):
            sources = volume["projected"]["sources"] if "projected" in volume else [volume]
            files = {name: data for each in sources for name, data in self._files(each).items()}
            if files != self._written.get(volume["name"]):
                _swap_in(self.volume(volume["name"]), files)
                self._written[volume["name"]] = files

    def environment(self, container):
        values = {}
        for variable in container.get("env", []):
            source = variable.get("valueFrom")
            value = self._value(source) if source else expand(variable.get("value", ""), values)
            values[variable["name"]] = value
        return values

    def _value(self, source):
        if "fieldRef" in source:
            return self._field(source["fieldRef"])
        for kind in ("configMap", "secret"):
            if reference := source.get(f"{kind}KeyRef"):
                return self._data(kind, reference).get(reference["key"], b"").decode()
        raise NotImplementedError(f"an environment variable from {source}")

    def _field(self, reference):
        path, _, key = reference["fieldPath"].removesuffix("']").partition("['")
        value = reduce(lambda parent, name: parent.get(name, {}), path.split("."), self._pod)
        if key:
            return value.get(key, "")
        if isinstance(value, dict):
            return "\n".join(f'{name}="{text}"' for name, text in value.items())
        return value

    def _files(self, source):
        if token := source.get("serviceAccountToken"):
            return {token["path"]: self._token(token).encode()}
        if fields := source.get("downwardAPI"):
            return {i["path"]: self._field(i["fieldRef"]).encode() for i in fields["items"]}
        for kind in ("configMap", "secret"):
            if reference := source.get(kind):
                data = self._data(kind, reference)
                items = reference.get("items")
                return {item["path"]: data[item["key"]] for item in items} if items else data
        return {}

    def _data(self, kind, reference):
        name = reference.get("name") or reference["secretName"]
        is_secret = kind == "secret"
        mirror = self._node.secrets if is_secret else self._node.config_maps
        found = mirror.get(self._namespace, name)
        if not found and not reference.get("optional"):
            raise NotYetError(f"{kind} {name} not found")
        decode = base64.b64decode if is_secret else str.encode
        return {key: decode(value) for key, value in (found or {}).get("data", {}).items()}

    def _token(self, wanted):
        audience = wanted.get("audience")
        if audience not in self._tokens:
            metadata, account = self._pod["metadata"], self._pod["spec"]["serviceAccountName"]
            bound = {"apiVersion": "v1", "kind": "Pod", **{k: metadata[k] for k in ("name", "uid")}}
            spec = {
                "audiences": [audience] if audience else [],
                "expirationSeconds": 86400,
                "boundObjectRef": bound,
            }
            path = f"/api/v1/namespaces/{self._namespace}/serviceaccounts/{account}/token"
            answer = self._node.api.call("POST", path, {"spec": spec})
            self._tokens[audience] = answer["status"]["token"]
        return self._tokens[audience]


def expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), text)


def _swap_in(folder, files):
    """Replaces all files at once by moving the `..data` link, which the controllers watch."""
    folder.mkdir(parents=True, exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, content in files.items():
        (version / name).write_bytes(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    link = folder / "..data"
    previous = link.resolve() if link.exists() else None
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(link)
    if previous:
        shutil.rmtree(previous)
