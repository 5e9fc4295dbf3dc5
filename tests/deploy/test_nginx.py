"""deploy/nginx.conf, with only its addresses changed, in front of two real replicas."""

import os
import shutil
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from socketserver import UDPServer
from tempfile import TemporaryDirectory
from threading import Thread
from types import SimpleNamespace

import psutil
import pytest

from tests.serving import make_jpeg, wait_until
from tvseg.benchmarks.servers import TVSEG, Server, find_free_port, wait_until_ready

CONFIG = Path(__file__).parents[2] / "deploy" / "nginx.conf"
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
ADDRESSES = ["127.0.0.2", "127.0.0.3"]
KEY = {"X-API-Key": "sesame"}
UPLOAD = {"image": make_jpeg()}
REPLICA_SETTINGS = {"TVSEG_API_KEY": "sesame", "TVSEG_DEADLINE_SECONDS": "8"}

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@contextmanager
def run_dns_server(addresses):
    """Yield the port of a DNS server that resolves any name to the current `addresses`."""

    def handle_query(request, client_address, _):
        query, connection = request
        header = query[:2] + struct.pack(">5H", 0x8180, 1, len(addresses), 0, 0)
        record = struct.pack(">HHHIH", 0xC00C, 1, 1, 600, 4)  # The queried name, A, IN, TTL, size.
        answers = b"".join(record + socket.inet_aton(address) for address in addresses)
        connection.sendto(header + query[12:] + answers, client_address)

    with UDPServer(("127.0.0.1", 0), handle_query) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@contextmanager
def run_process(command, port, log, **environment):
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | environment
        ) as process,
    ):
        try:
            yield Server(port, process, log)
        finally:
            process.terminate()


def write_config(directory, replacements):
    text = CONFIG.read_text()
    for old, new in replacements.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    (directory / "nginx.conf").write_text(text)
    return directory / "nginx.conf"


@pytest.fixture(scope="module")
def deployment():
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        directory.chmod(0o755)  # Started by root, nginx runs as nobody.
        replica_port, replicas = find_free_port(), []
        for address in ADDRESSES:
            command = [*TVSEG, "--host", address, "--port", str(replica_port)]
            replica = run_process(command, replica_port, directory / address, **REPLICA_SETTINGS)
            replicas.append(stack.enter_context(replica))
        wait_until(lambda: all("Uvicorn running" in r.log.read_text() for r in replicas), 600)

        addresses, port = ADDRESSES[:1], find_free_port()
        dns_port = stack.enter_context(run_dns_server(addresses))
        replacements = {
            "127.0.0.11": f"127.0.0.1:{dns_port}",
            "tvseg:8000": f"tvseg:{replica_port}",
            "listen 8080": f"listen 127.0.0.1:{port}",
        }
        command = [
            NGINX,
            "-p",
            directory,
            "-e",
            "stderr",
            "-c",
            write_config(directory, replacements),
        ]
        proxy = stack.enter_context(run_process(command, port, directory / "nginx.log"))
        wait_until_ready(proxy)
        client = stack.enter_context(proxy.client())
        client.headers.update(KEY)
        yield SimpleNamespace(proxy=proxy, client=client, replicas=replicas, addresses=addresses)


def count_requests(replica, text='"/segment"'):
    return replica.log.read_text().count(text)


def start_upload(proxy, size, headers):
    """Send the headers and the first byte of a body of `size` bytes."""
    connection = HTTPConnection("127.0.0.1", proxy.port, timeout=50)
    connection.request("POST", "/segment", b"\0", headers | {"Content-Length": str(size)})
    return closing(connection)


@pytest.mark.parametrize(
    ("size", "headers", "status"), [(10**6, {}, 401), (2 * 10**9, KEY, 413), (10**6, KEY, 408)]
)
def test_upload_is_rejected_before_it_is_complete(deployment, size, headers, status):
    with start_upload(deployment.proxy, size, headers) as connection:
        response = connection.getresponse()
        assert response.status == status
        assert response.getheader("content-type") == "application/problem+json"


def test_proxy_follows_replicas_as_they_start_and_die(deployment):
    client, (first, second) = deployment.client, deployment.replicas
    padded = {"image": UPLOAD["image"] + bytes(3_000_000)}  # Above nginx's default limit.
    expected = client.post("/segment", files=padded)
    assert (expected.status_code, count_requests(second)) == (200, 0)

    deployment.addresses.append(ADDRESSES[1])
    wait_until(lambda: client.post("/segment", files=UPLOAD) and count_requests(second))

    # A request that a replica received before it died is not sent to the other.
    processes = [psutil.Process(replica.process.pid) for replica in (first, second)]
    for process in processes:
        process.suspend()
    with ThreadPoolExecutor() as pool:
        headers = {"X-Request-Id": "fatal"}
        future = pool.submit(client.post, "/segment", content=b"\0", headers=headers)
        receiver = wait_until(lambda: find_receiver(first.port))
        victim, survivor = (first, second) if receiver == ADDRESSES[0] else (second, first)
        victim.process.kill()
        psutil.Process(survivor.process.pid).resume()
        assert future.result().status_code == 503

    # Later requests go to the survivor, although the name still has both addresses.
    contents = {client.post("/segment", files=padded).content for _ in range(6)}
    assert contents == {expected.content}
    assert count_requests(survivor, '"fatal"') == 0

    survivor.process.kill()
    survivor.process.wait()
    assert_unavailable_with_cors(client)


def find_receiver(port):
    """Return the address of the replica that has unread bytes on `port`, from /proc/net/tcp."""
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, _, state, queues, *_ = line.split()
        if local.endswith(f":{port:04X}") and state == "01" and int(queues[9:], 16):
            return socket.inet_ntoa(struct.pack("=I", int(local[:8], 16)))


def assert_unavailable_with_cors(client):
    origin = {"Origin": "https://app.example"}
    response = client.post("/segment", files=UPLOAD, headers=origin)
    assert response.status_code == response.json()["status"] == 503
    assert response.headers["content-type"] == "application/problem+json"
    assert response.headers["access-control-allow-origin"] == "*"
    assert "Retry-After" in response.headers["access-control-expose-headers"]
    assert {"retry-after", "x-request-id"} <= set(response.headers)
    preflight = client.options("/segment", headers=origin)
    assert preflight.is_success
    assert "X-API-Key" in preflight.headers["access-control-allow-headers"]
