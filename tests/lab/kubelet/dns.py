"""The cluster's DNS: A records for Services. A proxy that finds no SRV record asks for those."""

import socket
import struct

from tests.lab.kubelet.mirror import Mirror

HEADER_SIZE = 12
TYPE_A = 1
ANSWER, NO_SUCH_NAME = 0x8580, 0x8583
NAME_IN_QUESTION = 0xC000 + HEADER_SIZE
TTL_SECONDS = 5


class Dns:
    def __init__(self, api):
        self._services = Mirror(api, "/api/v1/services")
        self._slices = Mirror(api, "/apis/discovery.k8s.io/v1/endpointslices")

    def serve(self, address):
        self._services.start()
        self._slices.start()
        server = socket.socket(type=socket.SOCK_DGRAM)
        server.bind((address, 53))
        while True:
            query, client = server.recvfrom(4096)
            server.sendto(self._reply(query), client)

    def _reply(self, query):
        labels, end = [], HEADER_SIZE
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode().lower())
            end += 1 + length
        addresses = self._addresses(labels)
        wants_addresses = int.from_bytes(query[end + 1 : end + 3]) == TYPE_A
        records = [
            struct.pack("!HHHIH", NAME_IN_QUESTION, TYPE_A, 1, TTL_SECONDS, 4) + socket.inet_aton(address)
            for address in (addresses if wants_addresses else [])
        ]
        header = struct.pack("!5H", ANSWER if addresses else NO_SUCH_NAME, 1, len(records), 0, 0)
        return query[:2] + header + query[HEADER_SIZE : end + 5] + b"".join(records)

    def _addresses(self, labels):
        service = labels[2:3] == ["svc"] and self._services.get(labels[1], labels[0])
        if not service or "clusterIP" not in service["spec"]:
            return []
        if service["spec"]["clusterIP"] != "None":
            return [service["spec"]["clusterIP"]]
        return [
            endpoint["addresses"][0]
            for each in self._slices.all()
            if each["addressType"] == "IPv4"
            and each["metadata"]["namespace"] == labels[1]
            and each["metadata"].get("labels", {}).get("kubernetes.io/service-name") == labels[0]
            for endpoint in each["endpoints"] or []
            if endpoint["conditions"].get("ready")
        ]
