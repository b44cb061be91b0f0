"""The floor for a plan: fetching the same replies, and doing nothing with them."""

import re
import socket
import time
import urllib.parse
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from ssl import SSLContext, SSLSocket

from harness import Sandbox, loopback_tls

LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
CLOSE = re.compile(rb"connection: close", re.IGNORECASE)


def _receive(stream: SSLSocket) -> bytes:
    if chunk := stream.recv(1 << 16):
        return chunk
    raise ConnectionError("the sandbox hung up")


def _exchange(stream: SSLSocket, request: bytes) -> bool:
    """Reads one whole reply, and says whether the connection stays open."""
    stream.sendall(request)
    received = b""
    while b"\r\n\r\n" not in received:
        received += _receive(stream)
    head, _, body = received.partition(b"\r\n\r\n")
    length = LENGTH.search(head)
    if not head.startswith(b"HTTP/1.1 200") or not length:
        raise RuntimeError(f"an unexpected reply: {head!r}")
    missing = int(length[1]) - len(body)
    while missing > 0:
        missing -= len(_receive(stream))
    return not CLOSE.search(head)


def _drain(queue: deque[bytes], port: int, tls: SSLContext) -> None:
    while queue:
        plain = socket.create_connection(("127.0.0.1", port))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with tls.wrap_socket(plain) as stream:
            try:
                while _exchange(stream, queue.popleft()):
                    pass
            except IndexError:
                return


def fetch(cluster: Sandbox, paths: Sequence[str], connections: int) -> float:
    """Seconds from the first connection to the last byte. No request waits for another's reply, and none is parsed."""
    headers = f"Host: localhost\r\nAuthorization: PVEAPIToken={cluster.token}\r\n\r\n"
    queue = deque(f"GET /api2/json{path} HTTP/1.1\r\n{headers}".encode() for path in paths)
    port, tls = urllib.parse.urlsplit(cluster.endpoint).port, loopback_tls()
    assert port is not None
    began = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        for worker in [pool.submit(_drain, queue, port, tls) for _ in range(connections)]:
            worker.result()
    return time.perf_counter() - began
