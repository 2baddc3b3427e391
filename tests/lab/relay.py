"""A script that lets clients into a sandbox without giving the sandbox a way out.

A socket stays in the network namespace where it was made, whichever process holds it.
"""

import socket
import sys
from contextlib import suppress
from threading import Thread


def listen(channel, port):
    listener = socket.create_server(("127.0.0.1", port))
    socket.send_fds(socket.socket(fileno=channel), [b"."], [listener.fileno()])


def serve(descriptor):
    listener = socket.socket(fileno=descriptor)
    while True:
        Thread(target=_connect, args=[listener.accept()[0]]).start()


def _connect(client):
    with client, suppress(OSError), socket.create_connection(client.getsockname()) as server:
        replies = Thread(target=_copy, args=[server, client])
        replies.start()
        _copy(client, server)
        replies.join()


def _copy(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    {"listen": listen, "serve": serve}[sys.argv[1]](*map(int, sys.argv[2:]))
