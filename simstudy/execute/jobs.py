"""Workers as jobs of a queueing system, through dask-jobqueue."""

import getpass
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from dask_jobqueue.core import Job
from dask_jobqueue.lsf import LSFJob
from dask_jobqueue.pbs import PBSJob
from dask_jobqueue.sge import SGEJob
from dask_jobqueue.slurm import SLURMJob
from distributed import Client, Security
from distributed.utils import get_ip_interface

from simstudy.errors import StudyError
from simstudy.execute.dask_pool import LOOPBACK, SETTINGS, DaskPool, private_scheduler
from simstudy.execute.settings import Cluster, seconds_of
from simstudy.messages import warn
from simstudy.store.progress import duration

_JOB_TYPES = {"slurm": SLURMJob, "pbs": PBSJob, "sge": SGEJob, "lsf": LSFJob}
# A nanny needs a moment to restart a crashed worker; after this long, its job has ended.
_GONE_SECONDS = 30.0
_RESUBMIT_SECONDS = 60.0
_LONGEST_PAUSE = 3600.0
# Given a user's name, each prints that user's waiting and running jobs, one a line, id first.
_LISTINGS = {
    "slurm": ["squeue", "--noheader", "--all", "--format=%i", "--user"],
    "pbs": ["qstat", "-u"],
    "sge": ["qstat", "-u"],
    "lsf": ["bjobs", "-u"],
}
_LISTING_SECONDS = 60.0


def make_job(cluster: Cluster, folder: Path, directives: list[str], **options: Any) -> Job:
    """A job with these settings, which each system spells in its own way."""
    total = seconds_of(cluster.walltime)
    hours, minutes, seconds = total // 3600, total // 60 % 60, total % 60
    walltime = f"{hours:02d}:{minutes:02d}" + ("" if cluster.system == "lsf" else f":{seconds:02d}")
    account = "project" if cluster.system in ("sge", "lsf") else "account"
    memory = cluster.memory or f"{cluster.cores}GB"
    logs = str(folder / "logs")
    if cluster.system == "sge" and cluster.cores > 1 and "-pe " not in " ".join(directives):
        directives = [f"-pe smp {cluster.cores}", *directives]
    return _JOB_TYPES[cluster.system](
        job_name="simstudy",
        cores=cluster.cores,
        processes=cluster.cores,
        memory=memory.rstrip("iB") + "iB",  # To a queue, as to its users, 16GB means 16 GiB.
        walltime=walltime,
        queue=cluster.queue,
        job_extra_directives=directives,
        interface="",  # One from a site's jobqueue.yaml would clash with the workers' --host.
        python=shlex.quote(cluster.interpreter),
        shebang="#!/usr/bin/env bash",
        # Directives cannot be quoted portably. For other paths, logs go where the queue puts them.
        log_directory=logs if re.fullmatch(r"[\w./+-]+", logs) else None,
        **{account: cluster.account},
        **options,
    )


def prologue(cluster: Cluster) -> list[str]:
    """Shell lines before any command. Some queues start a job in the home folder."""
    # Without a safe path, `python -m` would import a user's statistics.py in place of Python's.
    return [f"cd {shlex.quote(str(Path.cwd()))}", "export PYTHONSAFEPATH=1", *cluster.setup]


@contextmanager
def explained_refusal(job: Job) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise StudyError(
            f"The command {job.submit_command} is not on this machine. Use a login node of the "
            "cluster, and check `system` in the cluster settings."
        ) from None
    except (RuntimeError, ValueError) as error:
        # dask-jobqueue's message holds the command's whole output, with standard error last.
        reason = " ".join(str(error).rpartition("stderr:")[2].split())
        raise StudyError(
            f"{job.submit_command} refused the job ({reason}). Check the cluster settings."
        ) from None


def _queued_jobs(system: str) -> set[str] | None:
    """The ids of this user's jobs, or None if the queue does not answer."""
    command = [*_LISTINGS[system], getpass.getuser()]
    try:
        listing = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_LISTING_SECONDS / 2
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    if listing.returncode and "No unfinished job" not in listing.stderr:  # LSF's empty list.
        return None
    return set(re.findall(r"(?m)^\s*(\d+)", listing.stdout))


@dataclass
class _Slot:
    job: Job
    first_seen: float | None = None
    last_seen: float = 0.0


class _Fleet:
    """Keeps the wanted number of jobs in the queue.

    dask-jobqueue's own scaling does not replace an expired job that has several processes.
    """

    def __init__(self, cluster: Cluster, client: Client, folder: Path, flags: list[str]) -> None:
        self._cluster, self._client, self._folder, self._flags = cluster, client, folder, flags
        self._slots: dict[str, _Slot] = {}
        self._numbers = count(1)
        self._paused_until = 0.0
        self._pause = _RESUBMIT_SECONDS
        self._listed = time.monotonic()

    def replace_ended(self) -> None:
        now = time.monotonic()
        names = self._client.sync(self._connected_jobs)
        for name, slot in list(self._slots.items()):
            if name in names:
                if not slot.first_seen:
                    self._pause = _RESUBMIT_SECONDS
                slot.first_seen, slot.last_seen = slot.first_seen or now, now
            elif slot.first_seen and now - slot.first_seen > self._cluster.lifetime:
                del self._slots[name]  # It has retired, and may still be committing.
            elif slot.first_seen and now - slot.last_seen > _GONE_SECONDS:
                self._client.sync(self._slots.pop(name).job.close)
        if now - self._listed > _LISTING_SECONDS:
            self._forget_unconnected(now)
        if now >= self._paused_until:
            try:
                self.fill()
            except StudyError as error:  # A queue that is down for a while must not end a run.
                warn(f"{error} Trying again in a minute.")
                self._paused_until = now + _RESUBMIT_SECONDS

    def _forget_unconnected(self, now: float) -> None:
        """Only the queue knows whether a job that has not connected is waiting or has died."""
        self._listed = now
        silent = {
            name: slot.job.job_id for name, slot in self._slots.items() if not slot.first_seen
        }
        if not silent or (queued := _queued_jobs(self._cluster.system)) is None:
            return
        if dead := [name for name, job in silent.items() if job not in queued]:
            for name in dead:
                del self._slots[name]
            others = f" and {len(dead) - 1:,} more" * (len(dead) > 1)
            warn(
                f"Job {silent[dead[0]]}{others} ended before connecting; for the cause, read "
                f"{self._folder / 'logs'}. Submitting again in {duration(self._pause)}."
            )
            # Jobs that can never start must not flood the queue.
            self._paused_until = now + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def fill(self) -> None:
        while len(self._slots) < self._cluster.jobs:
            name = f"job{next(self._numbers)}"
            job = make_job(
                self._cluster,
                self._folder,
                self._cluster.directives,
                scheduler=self._client.scheduler.address,
                name=name,
                worker_extra_args=self._flags,
                job_script_prologue=[*prologue(self._cluster), *_worker_environment()],
            )
            with explained_refusal(job):
                self._client.sync(job.start)
            self._slots[name] = _Slot(job)

    def cancel(self) -> None:
        for slot in self._slots.values():
            self._client.sync(slot.job.close)

    async def _connected_jobs(self) -> set[str]:
        workers = self._client.cluster.scheduler.workers.values()
        return {str(worker.name).partition("-")[0] for worker in workers}


@contextmanager
def job_pool(cluster: Cluster, folder: Path, scratch: Path) -> Iterator[DaskPool]:
    security = Security.temporary() if cluster.tls else None
    flags = [
        *("--lifetime", f"{cluster.lifetime:.0f}s"),
        *("--memory-limit", "0"),  # The queue limits memory; Dask's limit would pause for ever.
        *("--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"),
        *(_tls_flags(security, scratch / "tls") if security else ()),
    ]
    host = _host(cluster)
    _allow_many_connections()
    advice = (
        f"The jobs may still be queued. If they have run, read {folder / 'logs'}; if the nodes "
        f"cannot reach {host}, set `interface` in the cluster settings or use `submit --array`."
    )
    with private_scheduler(host, security, n_workers=0) as client:
        words = [*map(shlex.quote, flags), *_own_address_flags(cluster, host)]
        fleet = _Fleet(cluster, client, folder, words)
        try:
            fleet.fill()
            yield DaskPool(client, advice, fleet.replace_ended)
        finally:
            fleet.cancel()


def _allow_many_connections() -> None:
    """Each worker holds several, and the usual limit is 1,024 open files."""
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _host(cluster: Cluster) -> str:
    """One address of this machine, never all of them."""
    try:
        if cluster.interface:
            return get_ip_interface(cluster.interface)
        return socket.gethostbyname(cluster.host or socket.gethostname())
    except (ValueError, OSError) as error:
        raise StudyError(
            f"cluster: no address to listen on ({error}). Set `interface` or `host`."
        ) from None


def _own_address_flags(cluster: Cluster, host: str) -> list[str]:
    """Without --host, a worker listens on every interface, not only the one that it uses."""
    program = f"from distributed.utils import get_ip; print(get_ip({host!r}))"
    return ["--host", f'"$({shlex.join([cluster.interpreter, "-c", program])})"']


def _tls_flags(security: Security, folder: Path) -> list[str]:
    """Workers read the run's key from the shared disk, where only its owner can."""
    folder.mkdir(mode=0o700)
    flags = ["--protocol", "tls"]
    for name, content in security.get_tls_config_for_role("worker").items():
        if name != "ciphers":
            (folder / name).touch(mode=0o600)
            (folder / name).write_text(content)
            flags += [f"--tls-{name.replace('_', '-')}", str(folder / name)]
    return flags


def _worker_environment() -> list[str]:
    lines = [
        f"export DASK_{key.upper().replace('.', '__').replace('-', '_')}={shlex.quote(repr(value))}"
        for key, value in SETTINGS.items()
        if ".nanny." not in key
    ]
    private = 'export DASK_TEMPORARY_DIRECTORY="$(mktemp -d)"'
    return [*lines, private, "trap 'rm -rf \"$DASK_TEMPORARY_DIRECTORY\"' EXIT"]
