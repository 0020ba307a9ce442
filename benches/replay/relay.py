"""Forwards TDS to the server, but serves large replies again from memory, and drops bulk loads.

It reads the traffic, so it turns TLS off: the server has to allow that, and sees the login in the
clear. It never notices that a table has changed.
"""

import ctypes
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from . import packets, sink
from .accepting import serve
from .reply import Reply

LARGE_REPLY_BYTES = 1_000_000
Key = tuple[bytes, ...]


class Tally(ctypes.Structure):
    """Shared with the benchmark, which learns from it what a run's rows met at the proxy."""

    _fields_ = [(name, ctypes.c_int64) for name in ("recorded", "row_bytes", "packet_size")]

    def clear(self) -> None:
        self.recorded = self.row_bytes = self.packet_size = 0

    def add(self, row_bytes: int, packet_size: int) -> None:
        self.row_bytes += row_bytes
        self.packet_size = max(self.packet_size, packet_size)


@dataclass
class Relay:
    listener: socket.socket
    upstream: tuple[str, int]
    times: int  # How often a remembered reply's rows are repeated.
    tally: Tally
    replies: dict[Key, Reply] = field(default_factory=dict)

    def serve(self) -> None:
        serve(self.listener, self.converse)

    def converse(self, client: socket.socket) -> None:
        def next_request() -> list[bytes]:
            """Unbuffered, so that the sink can take over the socket."""
            return list(packets.read_message(lambda size: client.recv(size, socket.MSG_WAITALL)))

        with (
            suppress(EOFError, ConnectionError),
            client,
            socket.create_connection(self.upstream) as server,
            server.makefile("rb", 1 << 18) as answers,
        ):
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            server.sendall(packets.refuse_encryption(b"".join(next_request())))
            client.sendall(packets.refuse_encryption(b"".join(packets.read_message(answers.read))))

            packet_size = b""
            while upcoming := client.recv(1, socket.MSG_PEEK):
                if (kind := upcoming[0]) == packets.BULK_LOAD:
                    self.tally.add(*sink.swallow(client))
                    client.sendall(sink.DONE)
                    continue
                request = next_request()
                body = packets.payload(request)
                if kind == packets.LOGIN:
                    packet_size = body[8:12]
                # The body opens with a block, length first, that only names the transaction.
                statement = body[int.from_bytes(body[:4], "little") :]
                # The reply also depends on the packet size and on the header's reset flag.
                key = (packet_size, request[0][:2], statement)
                if kind == packets.SQL_BATCH and sink.announces_rows(statement):
                    client.sendall(sink.DONE)
                elif reply := self.replies.get(key):
                    self.tally.add(reply.size, reply.packet_size)
                    reply.send(client)
                else:
                    server.sendall(b"".join(request))
                    self.record(key, packets.read_message(answers.read), client)

    def record(self, key: Key, answer: Iterator[bytes], to: socket.socket) -> None:
        """Passes an answer on. Its last packet waits, so a client that has it finds it kept."""
        wire = [next(answer)]
        for packet in answer:
            to.sendall(wire[-1])
            wire.append(packet)
        if sum(map(len, wire)) >= LARGE_REPLY_BYTES:
            self.replies[key] = Reply(wire, self.times)
            self.tally.recorded += 1
        to.sendall(wire[-1])
