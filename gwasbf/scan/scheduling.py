"""--scheduler: the same blocks on Dask's workers in place of this process's threads."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from gwasbf.io.extras import require
from gwasbf.options.command import Scheduling
from gwasbf.parallel.machine import Machine
from gwasbf.study.genotypes import Genotypes


@contextlib.contextmanager
def scheduled(options: Scheduling, genotypes: Genotypes, machine: Machine) -> Iterator[Machine]:
    if options.scheduler is None:
        yield machine
        return
    for library in ("distributed", "cryptography"):
        require(library, "cluster", "--scheduler")
    from gwasbf.parallel.cluster import join_cluster

    if options.scheduler == "local":
        workers = machine.threads * machine.BASELINE
        machine.require(workers, f"Starting {machine.threads} Dask workers", "use fewer --threads")
        machine = replace(machine, memory=machine.memory - workers)
    files = [path for path in genotypes.files if os.path.isfile(path)]  # not a DataFrame's name
    with join_cluster(
        options.scheduler, files, machine.threads, shareable=not genotypes.sequential
    ) as cluster:
        yield replace(machine, cluster=cluster)
