"""A network connection that can be cut."""

import socket
import threading
from contextlib import ExitStack, suppress
from typing import Self


class Relay:
    """Passes TCP connections on from a loopback port."""

    def __init__(self) -> None:
        #: Bytes that the server has sent.
        self.received = 0
        #: Connections end once `received` would pass this.
        self.limit: int | None = None
        self._sockets = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sockets.close()

    def to(self, host: str, port: int) -> int:
        """Begin to relay to a server, and return the port to connect to."""
        listener = self._owned(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=self._accept, args=(listener, (host, port)), daemon=True).start()
        return int(listener.getsockname()[1])

    def _owned(self, end: socket.socket) -> socket.socket:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets.enter_context(end)
        self._sockets.callback(_hang_up, end)
        return end

    def _accept(self, listener: socket.socket, address: tuple[str, int]) -> None:
        with suppress(OSError):
            while True:
                client = self._owned(listener.accept()[0])
                server = self._owned(socket.create_connection(address))
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, sender: socket.socket, receiver: socket.socket, is_reply: bool) -> None:
        with suppress(OSError):
            while data := sender.recv(4096):
                self.received += len(data) * is_reply
                if is_reply and self.limit is not None and self.received > self.limit:
                    break
                receiver.sendall(data)
        _hang_up(sender)
        _hang_up(receiver)


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
