"""Hand a study to a queueing system, so that no terminal has to stay open."""

import asyncio
import shlex
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from simstudy.execute.jobs import explained_refusal, make_job, prologue
from simstudy.execute.request import (
    MAX_SHARDS,
    make_request,
    require_count,
    require_seconds,
    study_folder,
)
from simstudy.execute.settings import Cluster, load_cluster
from simstudy.store.files import new_token

# Each system's directive for an array of N jobs, and the variable that holds a job's index.
_ARRAYS = {
    "slurm": ("--array=1-{}", "$SLURM_ARRAY_TASK_ID"),
    "pbs": ("-J 1-{}", "$PBS_ARRAY_INDEX"),
    "sge": ("-t 1-{}", "$SGE_TASK_ID"),
    "lsf": ('-J "simstudy[1-{}]"', "$LSB_JOBINDEX"),
}


class Submission(NamedTuple):
    """The job script, where it is kept, and the job's id, which is None if it was only printed."""

    script: str
    path: Path
    job: str | None


def submit(
    design: Any,
    out: str | PathLike[str] | None = None,
    *,
    cluster: Any,
    array: int | None = None,
    replications: int | None = None,
    conditions: Any = None,
    time_limit: float | None = None,
    allow_code: bool = False,
    print_only: bool = False,
) -> Submission:
    """Plan the study in `out`, write a job script that runs it, and submit the script.

    With `array=N`, N independent jobs each run one shard. Otherwise one small job runs the driver,
    which submits and replaces the worker jobs. Jobs read the design from `out`, so the file may be
    edited while they wait. With `print_only`, everything but the submission is done.
    """
    folder, settings = study_folder(design, out), load_cluster(cluster)
    if array is not None:
        require_count("array", array, 1, MAX_SHARDS)
    require_seconds("time_limit", time_limit)
    request = make_request(design, replications, conditions, allow_code)
    request.register(folder)
    path = folder / "jobs" / f"{new_token()}.sh"
    path.parent.mkdir(exist_ok=True)

    words = [settings.interpreter, "-m", "simstudy", "run", str(folder)]
    if conditions is not None:
        words += [word for key in request.counts for word in ("--condition", key)]
    if replications is not None:
        words += ["--replications", str(replications)]
    if time_limit:
        words += ["--time-limit", str(time_limit)]
    if allow_code:
        words.append("--allow-code")
    if array:
        job, command = _array_job(settings, folder, array, shlex.join(words))
    else:
        copy = path.with_suffix(".toml")
        copy.write_text(tomli_w.dumps(settings.model_dump(exclude_none=True)), encoding="utf-8")
        job = make_job(_for_driver(settings), folder, settings.directives)
        command = shlex.join([*words, "--cluster", str(copy)])
    script = "\n".join([job.shebang, job.job_header, "", *prologue(settings), command, ""])
    path.write_text(script, encoding="utf-8")
    return Submission(script, path, None if print_only else _hand_in(job, script))


def _array_job(settings: Cluster, folder: Path, shards: int, command: str) -> tuple[Any, str]:
    directive, index = _ARRAYS[settings.system]
    directives, index = ([directive.format(shards)], index) if shards > 1 else ([], "1")
    job = make_job(settings, folder, directives + settings.directives)
    return job, f'{command} --workers {settings.cores} --shard "{index}/{shards}"'


def _for_driver(settings: Cluster) -> Cluster:
    walltime = settings.driver_walltime or settings.walltime
    return settings.model_copy(update={"cores": 1, "memory": "1GB", "walltime": walltime})


def _hand_in(job: Any, script: str) -> str:
    job.job_script = lambda: script
    # A notebook's own thread already runs an event loop.
    with explained_refusal(job), ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, job.start()).result()
    return job.job_id
