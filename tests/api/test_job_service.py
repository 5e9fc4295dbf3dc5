"""The application over a fake runner, whose jobs the test finishes."""

import asyncio
import mimetypes
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager

import httpx
import pytest

from tvseg.api import application, job_service
from tvseg.api.admission import Admission
from tvseg.jobs.cost import Cost
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.pipeline import EncodedResult
from tvseg.jobs.runner import JobFuture
from tvseg.jobs.spec import JobResult
from tvseg.settings import Settings

RESULT = JobResult(EncodedResult(b"labels", "image/png", ".png"), {}, {})
SMALL = Cost(MB, 0.01)
ORIGIN = "https://app.example"


class FakeFuture(JobFuture):
    def terminate(self):
        if not self.done():
            self.is_terminated = True
            self.set_exception(CancelledError())


class FakeRunner:
    """Estimates every job as small."""

    def __init__(self):
        self.started_jobs = asyncio.Queue()

    def schedule(self, call, reserved_bytes):
        future = FakeFuture(reserved_bytes)
        if SMALL.is_within(call.args[1]):
            self.started_jobs.put_nowait(future)
        else:
            future.set_result(SMALL)
        return future


@pytest.fixture(autouse=True)
def configure_application(monkeypatch):
    monkeypatch.setattr(application, "get_settings", lambda: Settings(cors_origins=ORIGIN))
    monkeypatch.setattr(job_service, "SMALL_SLOT_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(job_service, "TERMINATION_GRACE_SECONDS", 0)


@asynccontextmanager
async def open_client():
    """Yield a client and the started jobs of a server with one slot in each queue."""
    runner = FakeRunner()
    transport = httpx.ASGITransport(application.create_app(Admission(1, 1000 * MB, 9), runner))
    async with (
        asyncio.timeout(60),
        httpx.AsyncClient(transport=transport, base_url="http://tvseg") as client,
    ):
        yield client, runner.started_jobs


def start_request(client):
    return asyncio.create_task(client.post("/segment", content=b"\0", headers={"Origin": ORIGIN}))


def test_underestimated_jobs_leave_small_queue_and_still_succeed():
    async def run():
        async with open_client() as (client, started_jobs):
            first_request, first = start_request(client), await started_jobs.get()
            second_request, second = start_request(client), await started_jobs.get()
            third_request, third = start_request(client), await started_jobs.get()
            third.set_result(RESULT)
            assert (await third_request).status_code == 200
            # The first job continues in the large slot, and the second waits for it to start again.
            assert (first.done(), second.is_terminated) == (False, True)
            first.set_result(RESULT)
            (await started_jobs.get()).set_result(RESULT)
            assert (await first_request).content == (await second_request).content == b"labels"

    asyncio.run(run())


def test_unexpected_exception_gives_500_with_cors_and_request_id(caplog):
    async def run():
        async with open_client() as (client, started_jobs):
            request = start_request(client)
            (await started_jobs.get()).set_exception(RuntimeError("internal detail"))
            return await request

    response = asyncio.run(run())
    assert response.status_code == response.json()["status"] == 500
    assert response.headers["access-control-allow-origin"] == ORIGIN
    assert response.headers["connection"] == "close"
    assert response.headers["x-request-id"] in response.json()["detail"]
    assert "internal detail" not in response.text
    assert response.headers["x-request-id"] in caplog.text
    assert "internal detail" in caplog.text


def test_javascript_media_type_overrides_host_configuration():
    async def run():
        async with open_client() as (client, _):
            return await client.get("/static/js/main.js")

    mimetypes.add_type("text/plain", ".js")  # As some Windows registries do.
    assert asyncio.run(run()).headers["content-type"].startswith("text/javascript")
