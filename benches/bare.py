"""The floor for a plan: fetching the same replies, and doing nothing with them."""

import re
import socket
import time
import urllib.parse
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from ssl import SSLContext, SSLSocket

from harness import Cluster, Run, loopback_tls

# The numbers of connections to try.
WIDTHS = [4, 8, 16, 32, 64]
LISTING = "/cluster/resources"
LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
CLOSE = re.compile(rb"connection: close", re.IGNORECASE)


def _receive(stream: SSLSocket) -> bytes:
    if chunk := stream.recv(1 << 16):
        return chunk
    raise ConnectionError("the server hung up")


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


def _connect(cluster: Cluster, tls: SSLContext) -> SSLSocket:
    address = urllib.parse.urlsplit(cluster.endpoint)
    plain = socket.create_connection((address.hostname, address.port or 443))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls.wrap_socket(plain)


def _drain(queue: deque[bytes], stream: SSLSocket | None, cluster: Cluster, tls: SSLContext) -> None:
    while True:
        try:
            request = queue.popleft()
        except IndexError:
            break
        is_reused = stream is not None
        stream = stream or _connect(cluster, tls)
        try:
            stays_open = _exchange(stream, request)
        except ConnectionError:
            # A worker of Proxmox's that retires closes the connections that it has served.
            if not is_reused:
                raise
            queue.append(request)
            stays_open = False
        if not stays_open:
            stream.close()
            stream = None
    if stream:
        stream.close()


def fetch(cluster: Cluster, paths: Sequence[str], connections: int) -> Run:
    """From the first connection to the last byte. No reply is parsed.

    The cluster's listing comes first, since it says where the guests are. No other request waits for another's reply.
    """
    headers = f"Host: localhost\r\nAuthorization: PVEAPIToken={cluster.token}\r\n\r\n"
    requests = {path: f"GET /api2/json{path} HTTP/1.1\r\n{headers}".encode() for path in paths}
    listing, tls = requests.pop(LISTING), loopback_tls()
    queue = deque(requests.values())
    began, used = time.perf_counter(), time.process_time()
    first = _connect(cluster, tls)
    _exchange(first, listing)
    with ThreadPoolExecutor(connections) as pool:
        streams = [first, *[None] * (connections - 1)]
        for worker in [pool.submit(_drain, queue, stream, cluster, tls) for stream in streams]:
            worker.result()
    return Run(0, "", time.perf_counter() - began, time.process_time() - used, 0, len(paths))
