"""Running one operation on many images, over any executor.

Only this process accesses files. Workers receive and return bytes.
"""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, chain
from math import ceil
from pathlib import Path

from tvseg.batch.discovery import BatchInputs
from tvseg.batch.journal import JournalEntry, hash_file
from tvseg.batch.keys import (
    compute_key,
    get_canonical_options,
    hash_job_config,
    hash_sidecars,
    hash_uploads,
)
from tvseg.batch.migration import Version1Keys
from tvseg.batch.naming import OutputStems, shorten_name
from tvseg.batch.outputs import OutputDirectory
from tvseg.batch.summary import Outcome
from tvseg.batch.task import run_pages
from tvseg.core.threads import CPU_COUNT
from tvseg.core.tile_runner import ProgressCallback, TileRunner
from tvseg.errors import BadFile, ExecutorFailed, TvsegError
from tvseg.imaging.readers.vrt import is_vrt
from tvseg.imaging.uploads import count_pages
from tvseg.jobs.checkpoint import open_work_directory
from tvseg.jobs.inputs import read_input_files
from tvseg.jobs.job_cost import estimate_job_cost
from tvseg.jobs.model_inventory import get_job_models
from tvseg.jobs.options import Options
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.spec import JobResult, JobSpec, run_job

TASKS_PER_WORKER = 4
"""The number of tasks submitted ahead, and the number into which a stack is divided."""

MAX_SUBMITTED_PIXELS = 16_000_000
"""The tiles of a larger raster are spread over the workers, if it can be streamed."""

EDITED_NOTE = "The output was modified after tvseg wrote it, and is kept."


@dataclass(frozen=True)
class Task:
    """Pages of one image that run in one worker, so that the file is sent to it only once."""

    entries: tuple[JournalEntry, ...]
    """One for each page. The `output` has no suffix yet, because the result determines it."""

    memory_bytes: float


class Batch:
    def __init__(
        self, operation: str, options: Options, inputs: BatchInputs, output: OutputDirectory
    ) -> None:
        self.operation, self.inputs, self.output = operation, inputs, output
        self.job = OPERATIONS[operation].parse_job(options)
        self.options = get_canonical_options(self.job, options)
        self.models = get_job_models(self.job)
        self.config_hash = hash_job_config(operation, self.options, self.models)
        self.outcome_count = len(inputs.images)
        """The number of outcomes that `run` will yield. It grows as stacks are opened."""

        inputs.adopt_earlier_root(output.journal)
        entries = output.journal.entries.values()
        names = set(map(inputs.get_name, inputs.images))
        # A run on part of the inputs must name its outputs as the whole run did.
        names |= {e.input for e in entries if e.input and e.input_root in (None, str(inputs.root))}
        self.stems = OutputStems(names)
        self.finished = {entry.key: entry for entry in entries if entry.key}
        has_version_1 = any(entry.input_root is None for entry in self.finished.values())
        self.version_1_keys = Version1Keys(operation, self.options) if has_version_1 else None
        self.running: dict[Future[list[JobResult | TvsegError]], Task] = {}

    def run(
        self,
        executor: Executor,
        worker_count: int,
        memory_bytes: float,
        report_progress: ProgressCallback,
    ) -> Iterator[Outcome]:
        """Yield the outcome of each page, keeping the running tasks within `memory_bytes`.

        `report_progress` follows the tiles of a large raster.
        """
        tile_runner = TileRunner(CPU_COUNT, executor, worker_count, None, report_progress)
        max_task_count = TASKS_PER_WORKER * max(1, worker_count)
        for image in self.inputs.images:
            name = self.inputs.get_name(image)
            try:
                files = read_input_files(self.inputs.match_uploads(image), name)
                spec = JobSpec(self.operation, self.options, files)
                cached, tasks = self._plan_tasks(spec, max_task_count)
                is_local = bool(tasks) and self._must_run_locally(spec)
                spec = replace(spec, files=files.load()) if tasks and not is_local else spec
            except Exception as error:
                yield _describe_failure(name, None, error)
                continue
            self.outcome_count += len(cached) + sum(len(task.entries) for task in tasks) - 1
            yield from cached
            if is_local:
                while self.running:
                    yield from self._collect_results()
                for entry in chain(*(task.entries for task in tasks)):
                    yield self._run_locally(spec, entry, tile_runner)
                continue
            for task in tasks:
                while not self._has_capacity(max_task_count, memory_bytes - task.memory_bytes):
                    yield from self._collect_results()
                pages = [entry.page for entry in task.entries]
                self.running[executor.submit(run_pages, spec, pages, self.models)] = task
        while self.running:
            yield from self._collect_results()

    def _plan_tasks(self, spec: JobSpec, max_task_count: int) -> tuple[list[Outcome], list[Task]]:
        """Return the outcomes of the pages that are up to date, and tasks for the others."""
        name, upload_hashes = spec.files.name, hash_uploads(spec.files)
        hashes = upload_hashes | hash_sidecars(spec.files)
        chosen_page = self.options.get("page")
        has_one_output = chosen_page or self.job.stack
        content = spec.files.contents["image"][0]
        page_count = 1 if has_one_output else count_pages(content, self.job.read)
        cached, entries = [], []
        for page in range(1, page_count + 1) if page_count > 1 else [None]:
            stem = self.stems.get_stem(name, page)
            entry = JournalEntry(
                stem,
                key=compute_key(self.config_hash, name, stem, hashes),
                input_root=str(self.inputs.root),
                input=name,
                page=page or chosen_page,
            )
            if outcome := self._find_cached_outcome(entry, upload_hashes):
                cached.append(outcome)
            else:
                entries.append(entry)
        if not entries:
            return cached, []
        memory_bytes = estimate_job_cost(spec).bytes
        groups = batched(entries, ceil(len(entries) / max_task_count), strict=False)
        return cached, [Task(group, memory_bytes) for group in groups]

    def _must_run_locally(self, spec: JobSpec) -> bool:
        """Return whether this process reads the files of `spec`, and submits only its tiles."""
        if any(is_vrt(content) for (content,) in spec.files.contents.values()):
            return True
        pixel_count = spec.count_streamed_pixels()
        return pixel_count > (MAX_SUBMITTED_PIXELS if len(self.inputs.images) > 1 else 0)

    def _run_locally(self, spec: JobSpec, entry: JournalEntry, runner: TileRunner) -> Outcome:
        spec = replace(spec, options={**spec.options, "page": entry.page}) if entry.page else spec
        try:
            with open_work_directory(self.output.path / shorten_name(entry.output)) as directory:
                result = run_job(spec, CPU_COUNT, tile_runner=replace(runner, directory=directory))
                return self._store_result(entry, result)
        except ExecutorFailed:
            raise
        except Exception as error:
            return _describe_failure(entry.input or "", entry.page, error)

    def _find_cached_outcome(
        self, entry: JournalEntry, upload_hashes: dict[str, str]
    ) -> Outcome | None:
        keys = [entry.key]
        # Version 1 processed one page of a stack, and gave its output no page number.
        if self.version_1_keys and (entry.page or 1) == self.job.read.page:
            name = entry.input or ""
            keys += self.version_1_keys.compute_keys(name, self.stems.get_stem(name), upload_hashes)
        earlier = next((self.finished[key] for key in keys if key in self.finished), None)
        if earlier is None or not (digest := hash_file(self.output.path / earlier.output)):
            return None
        if self.output.overwrite and digest != earlier.sha256:
            return None
        current = replace(
            earlier, key=entry.key, input_root=entry.input_root, input=entry.input, page=entry.page
        )
        if current != earlier:
            self.output.journal.record(current)
        is_edited = earlier.sha256 not in (None, digest)
        return Outcome.from_entry(current, "unchanged", EDITED_NOTE if is_edited else "")

    def _has_capacity(self, max_task_count: int, memory_bytes: float) -> bool:
        used_bytes = sum(task.memory_bytes for task in self.running.values())
        is_within_limits = len(self.running) < max_task_count and used_bytes <= memory_bytes
        return is_within_limits or not self.running

    def _collect_results(self) -> Iterator[Outcome]:
        for future in wait(self.running, return_when=FIRST_COMPLETED).done:
            entries = self.running.pop(future).entries
            for index, entry in enumerate(entries):
                try:
                    yield self._store_result(entry, future.result()[index])
                except ExecutorFailed:
                    raise
                except Exception as error:
                    yield _describe_failure(entry.input or "", entry.page, error)

    def _store_result(self, entry: JournalEntry, result: JobResult | TvsegError) -> Outcome:
        if isinstance(result, TvsegError):
            raise result
        entry = replace(
            entry,
            output=shorten_name(entry.output + result.output.suffix),
            regions=result.output.regions,
            milliseconds=round(sum(result.milliseconds.values()), 1),
        )
        path = self.output.path / entry.output
        if path.exists() and path.resolve() in self._input_paths:
            raise BadFile(f"The output would replace the input {path}. Choose another -o.")
        notes = [f"warning: {warning}" for warning in result.output.warnings]
        if self.output.write(entry, result.output.path or result.output.content):
            return Outcome.from_entry(entry, "done", " ".join(notes))
        if hash_file(path) != self.output.journal.entries[entry.output].sha256:
            notes.append(EDITED_NOTE)
        return Outcome.from_entry(entry, "unchanged", " ".join(notes))

    @cached_property
    def _input_paths(self) -> set[Path]:
        return {path.resolve() for path in self.inputs.list_paths()}


def _describe_failure(name: str, page: int | None, error: Exception) -> Outcome:
    message = str(error) if isinstance(error, TvsegError | OSError) else repr(error)
    return Outcome(name, "", "failed", error=message, page=page)
