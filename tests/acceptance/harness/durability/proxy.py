"""A loopback TCP proxy in front of a test's own Postgres, which loses chosen commits or their replies."""

import contextlib
import socket
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

COMMIT = b"Q\x00\x00\x00\x0bcommit\x00"


@dataclass
class _Trap:
    marker: bytes
    lands: bool
    then_cut: bool


def _hang_up(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, database):
        target = urlsplit(database)
        self._target = ("127.0.0.1", target.port)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        port = self._listener.getsockname()[1]
        self.url = f"postgres://{target.username}@127.0.0.1:{port}{target.path}?sslmode=disable"
        self.lost = 0
        self._lock = threading.Lock()
        self._traps, self._clients, self._is_cut = [], set(), False
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_commit(self, marker=b"", *, lands=True, then_cut=False):
        """Breaks the next transaction that sends `marker`: after its commit if it `lands`, or else before."""
        with self._lock:
            self._traps.append(_Trap(marker, lands, then_cut))

    def cut(self):
        """Closes every connection, and each new one, until `mend`."""
        with self._lock:
            self._is_cut = True
            _hang_up(*self._clients)

    def mend(self):
        self._is_cut = False

    def close(self):
        self.cut()
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._link, args=(self._listener.accept()[0],), daemon=True).start()

    def _link(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            with self._lock:
                if self._is_cut:
                    return
                self._clients.add(client)
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sprung = []
            replies = threading.Thread(target=self._replies, args=(server, client, sprung), daemon=True)
            replies.start()
            self._requests(client, server, sprung)
            replies.join()
            with self._lock:
                self._clients.discard(client)

    def _requests(self, client, server, sprung):
        sent = b""
        with contextlib.suppress(OSError):
            while data := client.recv(65536):
                sent = data if b"begin isolation" in data else sent[-65536:] + data
                if COMMIT in data and (trap := self._take_trap(sent)):
                    if not trap.lands:
                        self._spring(trap)
                        break
                    sprung.append(trap)
                server.sendall(data)
        _hang_up(client, server)

    def _replies(self, server, client, sprung):
        with contextlib.suppress(OSError):
            while (data := server.recv(65536)) and not sprung:
                client.sendall(data)
        if sprung:
            self._spring(sprung[0])
        _hang_up(client, server)

    def _take_trap(self, sent):
        with self._lock:
            trap = next((trap for trap in self._traps if trap.marker in sent), None)
            if trap:
                self._traps.remove(trap)
            return trap

    def _spring(self, trap):
        with self._lock:
            self.lost += 1
        if trap.then_cut:
            self.cut()
