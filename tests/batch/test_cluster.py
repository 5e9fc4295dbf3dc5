"""A real Dask scheduler and worker processes on loopback, started as the manual says."""

import os
import re
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.batch.commands import read_files, run_command, run_directory
from tests.imaging.image_factories import encode_geotiff
from tests.jobs.rasters import make_fields, use_small_tiles
from tests.serving import make_jpeg, wait_until
from tvseg.batch import runner
from tvseg.benchmarks.servers import find_free_port
from tvseg.core.tile_store import TileStore
from tvseg.jobs import tile_records

distributed = pytest.importorskip("distributed")

MANUAL = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
IMAGE_COUNT = 60


class Cluster:
    def __init__(self, stack, directory, worker_count):
        self.stack, self.directory, self.port = stack, directory, find_free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.scheduler = self.start_process("scheduler")
        self.workers = [self.start_process("worker") for _ in range(worker_count)]
        with distributed.Client(self.address, timeout=120) as client:
            client.wait_for_workers(worker_count, timeout=120)

    def start_process(self, role):
        line = re.search(rf"^dask {role} .*", MANUAL, re.M)[0]
        line = line.replace("8786", str(self.port)).replace(":8787", ":0")
        line = line.replace("--nworkers auto", "--nthreads 1 --no-nanny")
        command = [sys.executable, "-m", *shlex.split(line)]
        process = self.stack.enter_context(subprocess.Popen(command, cwd=self.directory))
        self.stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Shared, because it takes seconds to start. The last test of this module kills it."""
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("cluster"), worker_count=2)


def test_documented_commands_listen_only_on_loopback(cluster):
    for process in cluster.scheduler, *cluster.workers:
        connections = psutil.Process(process.pid).net_connections()
        addresses = [c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN]
        assert addresses == ["127.0.0.1"] * 2  # Dask's own protocol, and HTTP.


def test_worker_with_other_model_stops_run(cluster, monkeypatch, capsys):
    monkeypatch.setattr(runner, "get_job_models", lambda job: {"cae": "retrained"})
    run_command(f"smooth in -o out --scheduler {cluster.address}", exit_status=1)
    assert "another version of the model cae" in capsys.readouterr().err
    assert read_files("out") == {}


def test_worker_with_other_sources_stops_run(cluster, monkeypatch, capsys):
    monkeypatch.setattr("tvseg.jobs.cluster.hash_sources", lambda: "another release")
    run_command(f"smooth in -o out --scheduler {cluster.address}", exit_status=1)
    assert "another version of tvseg" in capsys.readouterr().err
    assert not Path("out").exists()


def test_tiles_of_one_raster_spread_over_workers_and_survive_a_lost_one(cluster, monkeypatch):
    use_small_tiles(monkeypatch)
    Path("map.tif").write_bytes(encode_geotiff(make_fields(600, 700)))
    run_command("segment map.tif -o local.tif")
    doomed_worker, busy_addresses = cluster.start_process("worker"), set()
    with distributed.Client(cluster.address) as client:
        client.wait_for_workers(3, timeout=120)
        process_ids = client.run(os.getpid)

        def kill_worker_with_tile(store, key, content, set_item=TileStore.__setitem__):
            for address, tasks in client.processing().items():
                busy_addresses.update([address] if tasks else [])
                if tasks and process_ids[address] == doomed_worker.pid:
                    doomed_worker.kill()
            set_item(store, key, content)

        monkeypatch.setattr(TileStore, "__setitem__", kill_worker_with_tile)
        monkeypatch.setattr(tile_records, "segment_tile", None)  # Only the workers may segment.
        run_command(f"segment map.tif -o remote.tif --scheduler {cluster.address}")
    assert doomed_worker.wait(120) == -signal.SIGKILL
    assert len(busy_addresses) == 3
    assert Path("remote.tif").read_bytes() == Path("local.tif").read_bytes()


def test_run_survives_lost_worker_and_stops_on_lost_scheduler(cluster, capsys):
    Path("many").mkdir()
    for index in range(IMAGE_COUNT):
        Path(f"many/{index}.jpg").write_bytes(make_jpeg(100 + index, 80))

    def kill_during_run(process, directory, exit_status):
        command = f"segment many --method gbs -o {directory} --scheduler {cluster.address}"
        future = pool.submit(run_command, command, exit_status)
        wait_until(lambda: future.done() or len(read_files(directory)) >= 4)
        process.kill()
        assert len(read_files(directory)) < IMAGE_COUNT
        future.result(120)

    with ThreadPoolExecutor(1) as pool:
        kill_during_run(cluster.workers[0], "complete", exit_status=0)
        kill_during_run(cluster.scheduler, "resumed", exit_status=1)
    assert "Lost the connection to the Dask scheduler" in capsys.readouterr().err

    assert run_directory("segment many --method gbs -o resumed").keys() == {"done", "unchanged"}
    assert len(read_files("complete")) == IMAGE_COUNT
    assert read_files("complete") == read_files("resumed")
