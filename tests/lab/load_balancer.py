"""Gives each LoadBalancer Service an address. kube-proxy then leads what arrives for it to the Service's pods.

Usage: python -m tests.lab.load_balancer KUBECONFIG CLUSTER_NUMBER
"""

import sys
from contextlib import suppress
from threading import Event
from urllib.error import HTTPError

from tests.lab.addresses import Addresses
from tests.lab.api import Api
from tests.lab.kubelet.mirror import Mirror


def main(api, addresses):
    changed, given = Event(), {}
    services = Mirror(api, "/api/v1/services", changed.set)
    services.start()
    while changed.wait():
        changed.clear()
        for service in services.all():
            if service["spec"]["type"] == "LoadBalancer" and not service["status"]["loadBalancer"]:
                metadata = service["metadata"]
                address = given.setdefault(metadata["uid"], addresses.load_balancer(len(given) + 1))
                path = f"/api/v1/namespaces/{metadata['namespace']}/services/{metadata['name']}/status"
                with suppress(HTTPError):  # It has just gone, or changed its type.
                    api.call("PATCH", path, {"status": {"loadBalancer": {"ingress": [{"ip": address}]}}})


if __name__ == "__main__":
    main(Api(sys.argv[1]), Addresses(int(sys.argv[2])))
