import os
import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from functools import partial

import cv2
import numpy as np
import psutil
import pytest

from tests.serving import make_jpeg, wait_until
from tvseg.errors import BadOption, Busy, NotInstalled, TooLarge, WorkerCrashed
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.runner import JobRunner
from tvseg.jobs.spec import JobSpec, run_job

ONE_HOUR = 3600
warm_up_process_ids = []


def record_warm_up():
    warm_up_process_ids.append(os.getpid())


def get_warm_up_process_ids():
    return warm_up_process_ids


def fail_warm_up():
    raise NotInstalled("corrupt model")


def hold_memory(size, seconds=ONE_HOUR):
    block = b"x" * size
    time.sleep(seconds)
    return len(block)


def leak_memory(size):
    warm_up_process_ids.append(b"x" * size)
    return os.getpid()


def resize_image(image, size):
    return cv2.resize(image, size)


def has_exited(process_id):
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_worker_returns_same_output_as_caller_and_passes_errors_on():
    spec = JobSpec("segment", {"method": "gbs"}, InputFiles({"image": [make_jpeg()]}))
    expected = run_job(spec)
    with JobRunner(1) as runner:
        result = runner.submit(run_job, spec).result()
        assert result.output == expected.output
        assert list(result.milliseconds) == ["decode", "smooth", "segment", "encode"]
        with pytest.raises(BadOption, match="Unknown option 'x'"):
            runner.submit(run_job, JobSpec("segment", {"x": 1}, spec.files)).result()
        with pytest.raises(RuntimeError, match=r"(?s)ZeroDivisionError.*Traceback"):
            runner.submit(divmod, 1, 0).result()


def test_terminate_kills_running_job_and_next_job_gets_warm_worker():
    with JobRunner(1, warm_up=record_warm_up) as runner:
        process_id = runner.submit(os.getpid).result()
        future = runner.submit(time.sleep, ONE_HOUR)
        wait_until(future.running)
        future.terminate()
        with pytest.raises(CancelledError):
            future.result()
        wait_until(lambda: has_exited(process_id))
        assert runner.submit(get_warm_up_process_ids).result() == [runner._factory.template.pid]


def test_crash_fails_only_its_own_job():
    with JobRunner(2) as runner:
        other = runner.submit(hold_memory, 1, 0.2)
        with pytest.raises(WorkerCrashed):
            runner.submit(signal.raise_signal, signal.SIGKILL).result()
        assert other.result() == 1


def test_worker_killed_while_idle_is_replaced():
    with JobRunner(1) as runner:
        process_id = runner.submit(os.getpid).result()
        os.kill(process_id, signal.SIGKILL)
        wait_until(lambda: not psutil.pid_exists(process_id))
        assert runner.submit(os.getpid).result() != process_id


def test_worker_is_spawned_and_warmed_up_without_template():
    with JobRunner(1, warm_up=record_warm_up) as runner:
        runner._factory.template.kill()
        runner._factory.template.join()
        process_id = runner.submit(os.getpid).result()
        assert runner.submit(get_warm_up_process_ids).result() == [process_id]


def test_warm_up_error_is_raised_in_parent():
    with JobRunner(1, warm_up=fail_warm_up) as runner, pytest.raises(NotInstalled, match="corrupt"):
        runner.start_worker()


def test_job_above_memory_limit_is_too_large():
    with JobRunner(1, 100 * MB) as runner, pytest.raises(TooLarge, match="max_side"):
        runner.submit(hold_memory, 150 * MB).result()


def test_memory_limit_stops_job_above_its_reservation_and_spares_larger_one():
    with JobRunner(2, 400 * MB) as runner:
        within = runner.schedule(partial(hold_memory, 250 * MB), 250 * MB)
        above = runner.schedule(partial(hold_memory, 180 * MB), 10 * MB)
        with pytest.raises(Busy, match="Retry later"):
            above.result()
        assert within.running()


def test_allocation_failure_in_opencv_is_memory_error():
    image = np.zeros((1, 1), np.uint8)
    with JobRunner(1) as runner, pytest.raises(MemoryError):
        runner.submit(resize_image, image, (2**30, 2**30)).result()


def test_idle_worker_is_terminated_when_running_job_needs_its_memory():
    with JobRunner(2, 300 * MB) as runner:
        process_id = runner.submit(leak_memory, 200 * MB).result()
        runner.start_worker()
        future = runner.submit(hold_memory, 200 * MB)
        wait_until(lambda: has_exited(process_id))
        assert future.running()


def test_template_and_running_worker_exit_when_parent_is_killed():
    script = (
        "import os, time; from tvseg.jobs.runner import JobRunner; runner = JobRunner(1);"
        "runner.submit(exec, 'import time; print(flush=True); time.sleep(3600)').result()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(children) == 2
    wait_until(lambda: all(has_exited(child.pid) for child in children))
