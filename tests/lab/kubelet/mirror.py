"""A copy in memory of every object of one kind."""

from threading import Thread


class Mirror:
    def __init__(self, api, path, on_change=lambda: None):
        self._api, self._path, self._on_change = api, path, on_change
        self._objects = {}

    def start(self):
        Thread(target=self._follow, daemon=True).start()

    def get(self, namespace, name):
        return self._objects.get((namespace, name))

    def all(self):
        return list(self._objects.values())

    def _follow(self):
        while True:
            listing = self._api.call("GET", self._path)
            self._objects = {_key(each): each for each in listing["items"]}
            self._on_change()
            version = listing["metadata"]["resourceVersion"]
            for event in self._api.stream(f"{self._path}?watch=true&resourceVersion={version}"):
                if event["type"] == "ERROR":
                    break
                if event["type"] == "DELETED":
                    del self._objects[_key(event["object"])]
                else:
                    self._objects[_key(event["object"])] = event["object"]
                self._on_change()


def _key(resource):
    return resource["metadata"]["namespace"], resource["metadata"]["name"]
