"""Tells whether this process is one rank of a job, from the variables that its launcher set."""

import os
import re
import time
from dataclasses import dataclass

import psutil

# Each launcher's variables for the rank, the number of ranks and the rank on this node.
# The innermost launcher comes first, since srun may start the others.
# An sbatch script has SLURM_PROCID and SLURM_NTASKS too, but only srun sets the step's size.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),  # torchrun
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),  # MPICH and Intel MPI
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)


@dataclass(frozen=True)
class Rank:
    number: int
    on_node: int


def own_rank() -> Rank | None:
    """Return this process's rank, or None if it is not part of a job with several ranks."""
    for names in _LAUNCHERS:
        values = [os.environ.get(name, "") for name in names]
        if all(value.isdecimal() for value in values):
            number, size, on_node = map(int, values)
            return Rank(number, on_node) if size > 1 else None
    return None


def job_name() -> str:
    """Return a folder name that is the same for all ranks of this job, and differs for the next job.

    The ranks cannot talk to each other here, so each works the name out from its launcher.
    """
    return "job-" + re.sub(r"[^\w-]+", "-", _job_id())


def _job_id() -> str:
    variables = os.environ
    # One srun step may run torchrun or mpirun many times, so use its number only for ranks that srun started.
    started_by_srun = not any(names[2] in variables for names in _LAUNCHERS[:-1])
    if started_by_srun and "SLURM_STEP_ID" in variables:
        return f"{variables.get('SLURM_JOB_ID', '')}-{variables['SLURM_STEP_ID']}"
    if "LOCAL_RANK" not in variables and "PMIX_NAMESPACE" in variables:
        return variables["PMIX_NAMESPACE"]
    # Users often give torchrun the same id for every run, so identify the job by the launcher's process instead.
    # Only the ranks of one node share that process.
    launcher = psutil.Process(os.getppid())
    return f"{time.strftime('%Y%m%d-%H%M%S', time.localtime(launcher.create_time()))}-{launcher.pid}"
