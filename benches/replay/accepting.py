"""The main loop of a proxy's process."""

import signal
import socket
import threading
from collections.abc import Callable


def serve(listener: socket.socket, converse: Callable[[socket.socket], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process.
    while True:
        threading.Thread(target=converse, args=(listener.accept()[0],)).start()
