"""Starts and stops a proxy."""

import multiprocessing
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

from ..measure import Failure
from ..server import Server
from .relay import Relay, Tally
from .throttle import Throttle

SPAWN = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Proxy:
    front: Server
    tally: Tally


@contextmanager
def in_front_of(
    server: Server, make: Callable[[socket.socket, tuple[str, int]], Relay | Throttle], port: int
) -> Iterator[Server]:
    """A proxy in a process of its own, whose end frees all that it remembered."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise Failure(f"the proxy cannot listen: {error.strerror}") from None
    with listener:
        front = server.behind_proxy(listener.getsockname()[1])
        process = SPAWN.Process(target=make(listener, (server.host, server.port)).serve)
        process.start()
    try:
        yield front
    finally:
        process.kill()
        process.join()


@contextmanager
def running(server: Server, times: int = 1, port: int = 0) -> Iterator[Proxy]:
    tally = SPAWN.RawValue(Tally)
    with in_front_of(server, partial(Relay, times=times, tally=tally), port) as front:
        yield Proxy(front, tally)


def throttled(server: Server, bytes_per_second: int) -> AbstractContextManager[Server]:
    return in_front_of(server, partial(Throttle, bytes_per_second=bytes_per_second), 0)
