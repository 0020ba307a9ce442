"""A simulated slow link: a proxy that passes each connection's bytes on at a fixed rate."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from .accepting import serve

CHUNK_BYTES = 32_768
# A late wake-up is made up for, but a connection that was idle has saved no more than this.
CREDIT_SECONDS = 0.02


@dataclass
class Throttle:
    listener: socket.socket
    upstream: tuple[str, int]
    bytes_per_second: int  # Of one connection, in each direction.

    def serve(self) -> None:
        serve(self.listener, self.converse)

    def converse(self, client: socket.socket) -> None:
        with client, socket.create_connection(self.upstream) as server:
            answers = threading.Thread(target=self.pump, args=(server, client))
            answers.start()
            self.pump(client, server)
            answers.join()

    def pump(self, source: socket.socket, to: socket.socket) -> None:
        to.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        due = 0.0
        with suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                now = time.monotonic()
                due = max(due, now - CREDIT_SECONDS) + len(chunk) / self.bytes_per_second
                time.sleep(max(due - now, 0))
                to.sendall(chunk)
        with suppress(OSError):
            to.shutdown(socket.SHUT_RDWR)
