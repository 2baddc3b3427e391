"""The lab's own small Kubernetes client: paths in, plain data out."""

import base64
import json
import ssl
import urllib.request
from pathlib import Path


class Api:
    def __init__(self, kubeconfig):
        config = json.loads(Path(kubeconfig).read_text())
        cluster = config["clusters"][0]["cluster"]
        self.server = cluster["server"]
        self._token = config["users"][0]["user"]["token"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=authority)),
        )

    def call(self, method, path, body=None):
        with self._open(method, path, body) as response:
            return json.load(response)

    def stream(self, path):
        with self._open("GET", path) as response:
            yield from map(json.loads, response)

    def answers(self, path):
        try:
            self._open("GET", path).close()
        except OSError:
            return False
        return True

    def _open(self, method, path, body=None):
        content_type = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": f"application/{content_type}",
        }
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.server + path, data, headers, method=method)
        return self._opener.open(request)
