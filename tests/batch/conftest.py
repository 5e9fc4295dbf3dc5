import pytest

from tests.batch.commands import write_images
from tests.serving import make_jpeg
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.spec import JobSpec, run_job


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images()


@pytest.fixture(scope="session", autouse=True)
def loaded_kernels():
    """Load the default kernels once, so that the forked workers of every test inherit them."""
    run_job(JobSpec("segment", {}, InputFiles({"image": [make_jpeg(60, 40)]})))
