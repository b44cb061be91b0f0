"""A relay on loopback that makes a server seem far away. As a program it takes HOST PORT MILLISECONDS."""

import asyncio
import subprocess
import sys
import time
import urllib.parse
from collections.abc import Iterator
from contextlib import contextmanager, suppress


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    chunks: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        with suppress(OSError):
            while True:
                due, chunk = await chunks.get()
                await asyncio.sleep(due - time.monotonic())
                if not chunk:
                    break
                sink.write(chunk)
        sink.close()

    delivery = asyncio.create_task(deliver())
    with suppress(OSError):
        while chunk := await source.read(1 << 16):
            chunks.put_nowait((time.monotonic() + delay, chunk))
    chunks.put_nowait((time.monotonic() + delay, b""))
    await delivery


async def _serve(host: str, port: int, round_trip: float) -> None:
    async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        # TCP's own handshake.
        await asyncio.sleep(round_trip)
        from_server, to_server = await asyncio.open_connection(host, port)
        one_way = round_trip / 2
        await asyncio.gather(_carry(from_client, to_server, one_way), _carry(from_server, to_client, one_way))

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def far_away(url: str, milliseconds: int) -> Iterator[str]:
    """The URL of the same server, with that much added to each round trip."""
    parts = urllib.parse.urlsplit(url)
    command = [sys.executable, __file__, str(parts.hostname), str(parts.port), str(milliseconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay:
        try:
            assert relay.stdout is not None
            login, at, _ = parts.netloc.rpartition("@")
            yield parts._replace(netloc=f"{login}{at}localhost:{int(relay.stdout.readline())}").geturl()
        finally:
            relay.terminate()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) / 1000))
