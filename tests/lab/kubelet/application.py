"""The script behind the lab's application image: it serves HTTP, and sends requests when asked."""

import http.client
import os
import signal
import socketserver
import sys
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

# Like a well-behaved server, it outlives the news of its removal on the way to its callers.
DRAIN_SECONDS = 3


class Serve(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        action, _, number = self.path[1:].partition("/")
        if action == "delay":
            time.sleep(float(number))
        self.send_response(int(number) if action == "status" else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()


class Send(socketserver.StreamRequestHandler):
    """Reads a URL, and answers with the status of one request and any reason for a failure."""

    def handle(self):
        url = urlsplit(self.rfile.readline().decode().strip())
        connection = http.client.HTTPConnection(url.netloc, timeout=15)
        try:
            connection.request("GET", url.path or "/")
            response = connection.getresponse()
            answer = f"{response.status} {response.getheader('l5d-proxy-error', '')}"
        except (OSError, http.client.HTTPException) as error:
            answer = f"0 {error!r}"
        connection.close()
        self.wfile.write(answer.encode())


class HttpServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


def main(ports, control_socket):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    servers = [HttpServer(("", int(port)), Serve) for port in ports]
    control_socket.parent.mkdir(parents=True, exist_ok=True)
    control_socket.unlink(missing_ok=True)
    sender = socketserver.ThreadingUnixStreamServer(str(control_socket), Send)
    for server in [*servers, sender]:
        Thread(target=server.serve_forever, daemon=True).start()

    signal.sigwait([signal.SIGTERM])
    control_socket.unlink()
    time.sleep(DRAIN_SECONDS)
    sender.shutdown()
    sender.server_close()  # Waits for requests in flight.


if __name__ == "__main__":
    main(sys.argv[1:], Path(os.environ["LAB_CONTROL_SOCKET"]))
