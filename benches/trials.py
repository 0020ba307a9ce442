"""Runs every chosen client on one table, in one direction, in each mode."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import service, turns
from .direction import Client, Direction, Stage
from .plan import DIRECT, PARQWAY, SINK, TENFOLD, Plan
from .reference import Reference
from .replay import loopback, proxy
from .results import Floor, Result
from .tables import TEN_ROWS

ROUNDS = 3


def run_mode(
    plan: Plan, direction: Direction, source: Reference, mode: str
) -> dict[str, turns.Outcome]:
    """The proxy and parqway start anew, so that parqway's peak is this mode's."""
    times = 10 if mode == TENFOLD else 1
    peers = [peer for peer in direction.peers if peer.name in plan.clients and mode != TENFOLD]
    kinds = {peer.name: peer.kind for peer in peers}
    clients: dict[str, Client] = {peer.name: peer for peer in peers}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        server, tally = plan.server, None
        if mode != DIRECT:
            relay = stack.enter_context(proxy.running(plan.server, times))
            server, tally = relay.front, relay.tally
        if PARQWAY in plan.clients:
            kinds = {PARQWAY: PARQWAY} | kinds
            parqway = clients[PARQWAY] = stack.enter_context(service.running(plan.binary, server))
            parqway.call(f"{source.table.name}?limit=1", Path(scratch, "warm-up"))
        stage = Stage(source, times, server, tally, Path(scratch))
        rounds = plan.rounds(source.table, ROUNDS if mode == direction.proxied else 1)
        return turns.take(lambda client: direction.sample(stage, clients[client]), kinds, rounds)


def run(plan: Plan, direction: Direction, source: Reference) -> Result:
    result = Result(source.table)
    for mode in direction.modes:
        # Ten rows are too few to replay. The sink stays, for peers that cannot load the server.
        if mode in plan.modes and (source.table is not TEN_ROWS or mode in (SINK, DIRECT)):
            logging.info("%s %s, %s", direction.name, source.table.name, mode)
            result.outcomes[mode] = run_mode(plan, direction, source, mode)
    if (ours := result.sample(direction.proxied)) and (wire := ours.wire):
        moving = loopback.seconds(wire.size, wire.packet_size)
        result.floor = Floor(moving, direction.codec_seconds(source))
    return result
