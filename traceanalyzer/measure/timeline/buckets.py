"""The ledger's buckets. Kernel categories are buckets too; the names here are the others."""

import numpy as np

from traceanalyzer.names import CATEGORIES
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Ints, Mask

GRAPH = "graph"
COMMUNICATION = "communication"

COMPUTE = (*(category for category in CATEGORIES if category != COMMUNICATION), GRAPH)
TRANSFER = tuple(kind.name.lower() for kind in Kind if kind >= Kind.HTOD)
BUSY = (*COMPUTE, COMMUNICATION, *TRANSFER)
"""In order of precedence by group; an operation's bucket code is an index into this."""

QUEUED = "idle_queued"
LAUNCHING = "idle_launching"
SYNC = "idle_sync"
STAGING = "idle_staging"
ALLOCATING = "idle_allocating"
LOADING = "idle_loading"
PROFILER = "idle_profiler"
OTHER_CALLS = "idle_other_calls"
INPUT = "idle_input"
HOST = "idle_host"
OTHER_GPU = "idle_other_gpu"
UNEXPLAINED = "idle_unexplained"
IDLE = (
    QUEUED,
    LAUNCHING,
    SYNC,
    STAGING,
    ALLOCATING,
    LOADING,
    PROFILER,
    OTHER_CALLS,
    INPUT,
    HOST,
    OTHER_GPU,
    UNEXPLAINED,
)

_LABELS = {
    "gemm": "matrix multiply",
    "conv": "convolution",
    "rnn": "recurrent layers",
    "layout": "layout conversion",
    "norm": "normalisation",
    "cast": "type casts",
    "copy": "copy kernels",
    "fft": "FFT",
    "other": "other kernels",
    "unknown": "unclassified kernels",
    GRAPH: "graph launches (kernels hidden)",
    "htod": "copies to the GPU",
    "dtoh": "copies to the host",
    "dtod": "copies within the GPU",
    "peer": "copies between GPUs",
    "other_copy": "other copies",
    "memset": "memsets",
    "migration": "unified-memory migration",
    QUEUED: "idle between queued kernels",
    LAUNCHING: "idle waiting for kernel launches",
    SYNC: "idle in a blocking call",
    STAGING: "idle while the host is in a copy call",
    ALLOCATING: "idle while allocating memory",
    LOADING: "idle while loading modules",
    PROFILER: "idle due to profiler overhead",
    OTHER_CALLS: "idle in other API calls",
    INPUT: "idle waiting for input",
    HOST: "idle while the host works",
    OTHER_GPU: "idle while another GPU has its turn",
    UNEXPLAINED: "idle, cause unknown",
}


def is_compute(codes: Ints) -> Mask:
    """Return which of these indices into BUSY are compute. Unlike `Ops.is_compute`, this leaves out communication."""
    return np.asarray(codes < len(COMPUTE))


def label(bucket: str) -> str:
    return _LABELS.get(bucket, bucket)


def group(bucket: str) -> str:
    """Return the bucket's group: "compute", "communication", "transfer" or "idle"."""
    if bucket in IDLE:
        return "idle"
    return "transfer" if bucket in TRANSFER else COMMUNICATION if bucket == COMMUNICATION else "compute"
