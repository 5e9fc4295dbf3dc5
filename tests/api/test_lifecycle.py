"""A real server under overload, disconnections, worker failures, host failures and signals."""

import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import httpx
import psutil
import pytest

from tests.serving import make_jpeg, run_server_with, wait_until
from tvseg.benchmarks.servers import run_server
from tvseg.core.source_hash import PACKAGE_DIRECTORY
from tvseg.core.threads import CPU_COUNT

SLOW_PATH = "/segment?method=gbs&strength=3"
SMALL_UPLOAD = {"image": make_jpeg()}
LARGE_UPLOAD = {"image": make_jpeg(3000, 2000)}
LARGE_RESPONSE_PATH = "/segment?format=npy"


@pytest.fixture(scope="module")
def unqueued_server():
    with run_server_with(queue_size=0) as server:
        yield server


@contextmanager
def start_request(server, path=SLOW_PATH, files=LARGE_UPLOAD, request_id="slow"):
    """Send a request, and yield its connection without reading the response."""
    request = httpx.Request("POST", server.url + path, files=files)
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=300)) as connection:
        headers = {**request.headers, "X-Request-Id": request_id}
        connection.request("POST", path, request.read(), headers)
        yield connection


def wait_for_large_jobs(server, count):
    with server.client() as client:
        line = f'tvseg_jobs_running{{lane="large"}} {count}.0'
        wait_until(lambda: line in client.get("/metrics").text)


def wait_for_log_entry(server, request_id):
    (line,) = wait_until(lambda: re.findall(f'.*"{request_id}".*', server.log.read_text()))
    return json.loads(line)


def list_workers(server):
    """The server's children are the template and, after a `/select`, the cache's cleaner."""
    children = psutil.Process(server.process.pid).children()
    return [worker for child in children for worker in child.children()]


def suspend_running_worker(server):
    """Suspend the worker of the one large job, which then cannot finish by itself."""

    def find_busy_worker():
        with suppress(psutil.NoSuchProcess):
            workers = list_workers(server)
            return [
                w for w in workers if w.memory_full_info().uss > 100e6 and w.status() == "running"
            ]

    worker = wait_until(find_busy_worker)[0]
    worker.suspend()
    return worker


def list_temporary_files(server):
    directory = f"/proc/{server.process.pid}/fd"
    with suppress(FileNotFoundError):
        targets = [os.readlink(f"{directory}/{name}") for name in os.listdir(directory)]
        return [target for target in targets if target.endswith("(deleted)")]


def test_client_disconnect_terminates_worker_and_deletes_upload(unqueued_server):
    server, padded = unqueued_server, {"image": LARGE_UPLOAD["image"] + bytes(2_000_000)}
    with start_request(server, files=padded, request_id="disconnected"):
        worker = suspend_running_worker(server)
        assert list_temporary_files(server)
    assert wait_for_log_entry(server, "disconnected")["status"] == 499
    wait_until(lambda: not worker.is_running())
    wait_for_large_jobs(server, 0)
    assert list_temporary_files(server) == []


def test_worker_crash_fails_only_its_request(unqueued_server):
    with start_request(unqueued_server) as connection:
        suspend_running_worker(unqueued_server).kill()
        response = connection.getresponse()
        assert (response.status, json.load(response)["title"]) == (500, "Worker crashed")
    with unqueued_server.client() as client:
        assert client.post("/segment", files=SMALL_UPLOAD).status_code == 200


def test_aborted_download_deletes_temporary_file(unqueued_server):
    server = unqueued_server
    with start_request(server, LARGE_RESPONSE_PATH, request_id="aborted") as connection:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        with connection.getresponse() as response:
            assert response.read(6) == b"\x93NUMPY"
            assert list_temporary_files(server)
    wait_for_log_entry(server, "aborted")
    assert list_temporary_files(server) == []


def test_full_queue_gives_503_while_small_jobs_and_health_succeed(unqueued_server):
    with unqueued_server.client() as client, ThreadPoolExecutor(CPU_COUNT + 2) as pool:
        futures = [
            pool.submit(client.post, SLOW_PATH, files=LARGE_UPLOAD) for _ in range(CPU_COUNT + 2)
        ]
        rejected = wait_until(lambda: [future.result() for future in futures if future.done()])[0]
        assert (rejected.status_code, rejected.headers["retry-after"]) == (503, "1")
        assert client.post("/segment", files=SMALL_UPLOAD).status_code == 200
        assert client.get("/health").status_code == 200
        assert not all(future.done() for future in futures)
        assert {future.result().status_code for future in futures} == {200, 503}


def test_unwritable_temporary_file_gives_507_and_server_is_not_ready(unqueued_server):
    process = psutil.Process(unqueued_server.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (500_000, limits[1]))  # Writes fail as on a full disk.
    with unqueued_server.client() as client:
        large_body = make_jpeg() + bytes(2_000_000)
        responses = [
            client.post("/segment", files={"image": large_body}),
            client.post("/segment", content=large_body),
            client.post(LARGE_RESPONSE_PATH, files={"image": make_jpeg(1000, 800)}),
            client.get("/health"),
        ]
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert [response.status_code for response in responses] == [507, 507, 507, 503]
        assert all("TMPDIR" in response.json()["detail"] for response in responses)
        assert list_temporary_files(unqueued_server) == []
        assert client.get("/health").status_code == 200


def test_sigterm_to_all_processes_lets_running_job_finish():
    # Hosts set WEB_CONCURRENCY by themselves, and it must not affect the server.
    with run_server(env={"WEB_CONCURRENCY": "2"}) as server, start_request(server) as connection:
        wait_for_large_jobs(server, 1)
        children = psutil.Process(server.process.pid).children(recursive=True)
        for process in server.process, *children:
            process.send_signal(signal.SIGTERM)
        response = connection.getresponse()
        assert (response.status, response.read()[1:4]) == (200, b"PNG")
        server.process.wait(60)
        assert "Application shutdown complete" in server.log.read_text()
    wait_until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_server_listens_on_loopback_and_opens_no_connection(server, client):
    client.post("/segment", files=SMALL_UPLOAD)
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr for each in sockets} == {("127.0.0.1", server.port)}
    assert not any(worker.net_connections() for worker in list_workers(server))


def test_deadline_rejects_slow_job_ends_stalled_upload_and_terminates_hung_job(start_server):
    server = start_server(deadline_seconds=2)
    with server.client() as client:
        rejected = client.post("/segment?method=meanshift", files={"image": make_jpeg(6000, 4000)})
        assert rejected.status_code == 413
        assert re.search("max_side.*TVSEG_DEADLINE_SECONDS", rejected.json()["detail"])

        (worker,) = list_workers(server)
        worker.suspend()
        expired = client.post("/segment", files=SMALL_UPLOAD)
        assert (expired.status_code, "deadline" in expired.json()["detail"]) == (503, True)
        wait_until(lambda: not worker.is_running())
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=300)) as connection:
        headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": "999"}
        connection.request("POST", "/segment", b"--x\r\n", headers)
        assert connection.getresponse().status == 408


def test_server_without_compiled_kernels_responds_before_it_has_compiled_all(tmp_path):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(PACKAGE_DIRECTORY.parent)}
    with run_server(env=variables) as server, server.client() as client:
        assert client.post("/smooth?smoother=cae", files=SMALL_UPLOAD).status_code == 200
        wait_until(lambda: any(tmp_path.glob("*.watershed.*.kernel")))  # No request needed it.
        assert "Compiled all" not in server.log.read_text()
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.terminate()
        server.process.wait()
        assert "Compiling stopped" not in server.log.read_text()
    assert not psutil.wait_procs(children, timeout=60)[1]
