"""The cores and memory that this job owns, which on a cluster are fewer than the node's."""

import contextlib
import math
import os
import re
import resource
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from gwasbf.core.errors import GwasbfError
from gwasbf.options.command import Resources
from gwasbf.parallel.ordered import Cluster

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# Address space that is mapped and never filled, which counts against `ulimit -v`.
LIBRARY_SPACE, THREAD_SPACE = 450 * 2**20, 96 * 2**20


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, under version 1 or 2."""
    for line in _text(OWN_CGROUPS).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers == "" or controller in controllers.split(","):
            # RHEL 7 lists cpuacct,cpu, mounts it as cpu,cpuacct, and links each name to that.
            mounts = {controllers, ",".join(sorted(controllers.split(","))), controller}
            cgroup = Path(path.lstrip("/"))
            for mount in mounts if controllers else [""]:
                yield from (CGROUP_ROOT / mount / each for each in (cgroup, *cgroup.parents))


def _count(variable: str) -> int:
    """0 where a scheduler has set none, as Slurm does for all of a node's memory."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _grid_engine_bytes(variable: str) -> int:
    """Such as 4.000G. A capital is a power of 1024, and a small letter one of 1000."""
    if not (found := re.fullmatch(r"(\d+\.?\d*)([KMGTkmgt]?)", os.environ.get(variable, ""))):
        return 0
    power = " KMGT".index(found[2].upper())
    return int(float(found[1]) * (1024 if found[2].isupper() else 1000) ** power)


def address_space() -> int | None:
    """What `ulimit -v` allows, or `ulimit -d`, which does not count the libraries."""
    free = {resource.RLIMIT_AS: 0, resource.RLIMIT_DATA: LIBRARY_SPACE}
    limits = {kind: resource.getrlimit(kind)[0] for kind in free}
    in_force = (kind for kind in free if limits[kind] != resource.RLIM_INFINITY)
    return min((limits[kind] + free[kind] for kind in in_force), default=None)


def available_threads() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    limits += map(_count, ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS"))
    for folder in _cgroup_folders("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quota = [word for name in names for word in _text(folder / name).split()]
        if len(quota) == 2 and quota[0].isdecimal():
            limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    if space := address_space():  # the threads get at most a quarter of it
        limits.append(max(space // (4 * THREAD_SPACE), 1))
    return min((limit for limit in limits if limit), default=1)


def _granted_memory() -> list[int]:
    """By Slurm and Grid Engine, whose limits need not be in a cgroup."""
    cpus = _count("SLURM_CPUS_ON_NODE") or _count("SLURM_CPUS_PER_TASK") or 1
    return [
        2**20 * (_count("SLURM_MEM_PER_NODE") or _count("SLURM_MEM_PER_CPU") * cpus),
        _grid_engine_bytes("SGE_HGR_m_mem_free"),
        _grid_engine_bytes("SGE_HGR_h_vmem") * (_count("NSLOTS") or 1),
    ]


def available_memory(threads: int = 1) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += filter(None, _granted_memory())
    for folder in _cgroup_folders("memory"):
        names = ("memory.max", "memory.high", "memory.limit_in_bytes")
        limits += [
            int(text) for name in names if (text := _text(folder / name).strip()).isdecimal()
        ]
    if space := address_space():
        limits.append(max(space - LIBRARY_SPACE - threads * THREAD_SPACE, 0))
    return min(limits)


def _size(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


@dataclass(frozen=True)
class Machine:
    threads: int
    memory: int
    cluster: Cluster | None = None

    BASELINE = 250 * 2**20  # the interpreter and its libraries

    @property
    def workers(self) -> int | Cluster:
        """Where a scan's blocks run, as `ordered_map` takes it."""
        return self.cluster or self.threads

    def require(self, count: float, job: str, cure: str) -> None:
        """Refuse a job that needs `count` bytes of arrays, before it starts."""
        if count + self.BASELINE > self.memory:
            raise GwasbfError(
                f"{job} needs about {_size(count + self.BASELINE)} of memory, and this job has "
                f"{_size(self.memory)}; {cure}, or give it more memory (--memory)"
            )

    def block_bytes(self, most: int) -> int:
        """The size of a block, when each thread has a few of them in flight."""
        return max(min(most, (self.memory - self.BASELINE) // (16 * self.threads)), 2**16)


@contextlib.contextmanager
def occupy(resources: Resources) -> Iterator[Machine]:
    """Hold BLAS and Arrow to the job's threads, and give them back afterwards."""
    import pyarrow as pa  # here, so that the limits can be asked for before BLAS loads

    threads = resources.threads or available_threads()
    machine = Machine(threads, resources.memory or available_memory(threads))
    arrow_threads = pa.cpu_count()
    # Under `ulimit -v` there is room for the scan's threads, and not for Arrow's besides.
    pa.set_cpu_count(1 if address_space() else machine.threads)
    try:
        with threadpool_limits(machine.threads):
            yield machine
    finally:
        pa.set_cpu_count(arrow_threads)
