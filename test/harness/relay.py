"""A loopback TCP relay that delays, fragments, cuts and counts traffic."""

import random
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Queue

from .server import HOST, free_port


class Relay:
    """Listens on self.port and passes each connection on to a port of ours.

    These attributes may be changed at any time:
      delay       seconds added to each round trip
      fragment    if set, replies go in random pieces of at most this many bytes
      cut_after   if set, the connection that takes bytes_down to this is closed
      watch       if set, is called with a request before it is passed on (False)
                  and before its reply is (True); by raising OSError it drops that

    round_trips counts the replies that followed a request, on all connections.
    """

    def __init__(self, target_port: int, delay: float = 0, seed: int = 0) -> None:
        self.delay = delay
        self.fragment: int | None = None
        self.cut_after: int | None = None
        self.watch: Callable[[bytes, bool], None] | None = None
        self.port = free_port()
        self.reset()
        self._target = (HOST, target_port)
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        self._links: set[_Link] = set()
        self._listener = socket.create_server((HOST, self.port))
        _spawn(self._accept)

    def reset(self) -> None:
        """Set the counters to zero."""
        self.connections = self.round_trips = self.bytes_up = self.bytes_down = 0

    def cut(self) -> None:
        """Close every open connection."""
        for link in list(self._links):
            link.cut()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self.connections += 1
                link = _Link(self, client, server, self._random.random())
                self._links.add(link)
                _spawn(link.run)


class _Link:
    """One relayed connection."""

    def __init__(
        self, relay: Relay, client: socket.socket, server: socket.socket, seed: float
    ) -> None:
        self.relay = relay
        self.client = client
        self.server = server
        self.random = random.Random(seed)
        self.asked = False
        self.request = b""
        # Bounded, so that a slow reader still holds the server back.
        self.replies: Queue[tuple[float, bytes]] = Queue(64)

    def run(self) -> None:
        with self.client, self.server:
            for end in [self.client, self.server]:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            readers = [_spawn(self.pass_requests), _spawn(self.read_replies)]
            for due, data in iter(self.replies.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                with suppress(OSError):
                    self.deliver(data)
            self.cut()
            for reader in readers:
                reader.join()
        self.relay._links.discard(self)

    def cut(self) -> None:
        for end in [self.client, self.server]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def pass_requests(self) -> None:
        with suppress(OSError):
            while data := self.client.recv(65536):
                with self.relay._lock:
                    self.relay.bytes_up += len(data)
                    self.asked = True
                self.request = data
                if watch := self.relay.watch:
                    watch(data, False)
                self.server.sendall(data)
        self.cut()

    def read_replies(self) -> None:
        with suppress(OSError):
            while data := self.server.recv(65536):
                with self.relay._lock:
                    self.relay.round_trips += self.asked
                    self.asked = False
                if watch := self.relay.watch:
                    watch(self.request, True)
                self.replies.put((time.monotonic() + self.relay.delay, data))
        self.replies.put((0, b""))

    def deliver(self, data: bytes) -> None:
        relay = self.relay
        with relay._lock:
            limit = relay.cut_after
            last = limit is not None and relay.bytes_down + len(data) >= limit
            if limit is not None and last:
                data = data[: max(0, limit - relay.bytes_down)]
                relay.cut_after = None
            relay.bytes_down += len(data)
        while data:
            most = relay.fragment
            size = self.random.randint(1, most) if most else len(data)
            self.client.sendall(data[:size])
            data = data[size:]
        if last:
            self.cut()


def _spawn(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
