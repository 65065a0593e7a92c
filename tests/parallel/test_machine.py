import os
import resource
import time
from types import SimpleNamespace

import pyarrow as pa
import pytest
from support import run_cli

import gwasbf
from gwasbf.parallel import machine
from gwasbf.parallel.ordered import ordered_map

GIB = 2**30


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Of 64 cores and 256 GiB, outside any job."""
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 256, "SC_PAGE_SIZE": GIB}.get)
    monkeypatch.setattr("resource.getrlimit", lambda kind: (resource.RLIM_INFINITY,) * 2)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "SGE_", "NSLOTS"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "250000 100000",
                "job/memory.max": "1073741824",
                "job/step/cpu.max": "max 100000",
                "job/step/memory.max": "max",
            },
        ),
        (
            "4:memory:/job\n3:cpu,cpuacct:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "1073741824",
            },
        ),
        (
            "4:memory:/a job\n3:cpuacct,cpu:/a job",  # as RHEL 7 lists them
            {
                "cpu,cpuacct/a job/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/a job/cpu.cfs_period_us": "100000",
                "memory/a job/memory.limit_in_bytes": "1073741824",
            },
        ),
        (
            "0::/job",
            {
                "job/cpu.max": "300000 100000",
                "job/memory.high": "1073741824",
                "job/memory.max": "2147483648",
            },
        ),
    ],
)
def test_defaults_follow_the_job_and_not_the_node(node, tmp_path, monkeypatch, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.available_threads(), machine.available_memory()) == (3, 2**30)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert machine.available_threads() == 2


@pytest.mark.parametrize(
    ("variables", "threads", "memory"),
    [
        ("SLURM_CPUS_ON_NODE=4 SLURM_MEM_PER_NODE=8192", 4, 8 * GIB),
        ("SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2 SLURM_MEM_PER_CPU=1024", 2, 8 * GIB),
        ("SLURM_CPUS_PER_TASK=2 SLURM_MEM_PER_CPU=1024", 2, 2 * GIB),
        ("SLURM_MEM_PER_NODE=0", 64, 256 * GIB),
        ("NSLOTS=3 SGE_HGR_m_mem_free=1.500G", 3, 1.5 * GIB),
        ("NSLOTS=3 SGE_HGR_h_vmem=2g", 3, 6e9),
        ("NSLOTS= SGE_HGR_h_vmem=INFINITY", 64, 256 * GIB),
    ],
)
def test_a_scheduler_states_the_limits(node, monkeypatch, variables, threads, memory):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert (machine.available_threads(), machine.available_memory()) == (threads, memory)


def test_a_job_too_large_for_ulimit_is_refused_at_the_start(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (3 * GIB // 2,) * 2)

    study = gwasbf.simulate(out=tmp_path / "g", samples=12_000, snps=20)
    done = run_cli("kinship", "--bfile", study.bfile, "--out", tmp_path / "k", preexec_fn=limit)
    assert "needs about 1.9 GiB of memory" in done.stderr
    done = run_cli("assoc", "--bfile", study.bfile, "--pheno", study.pheno, preexec_fn=limit)
    assert done.returncode == 0


@pytest.mark.parametrize(("space", "arrow_threads"), [(None, 3), (4 * GIB, 1)])
def test_arrow_gets_no_threads_of_its_own_under_ulimit(monkeypatch, space, arrow_threads):
    monkeypatch.setattr(machine, "address_space", lambda: space)
    with machine.occupy(SimpleNamespace(threads=3, memory=GIB)) as job:
        assert (job.threads, pa.cpu_count()) == (3, arrow_threads)


def test_the_map_keeps_order_and_reads_only_a_little_ahead():
    taken = []

    def work(item):
        time.sleep(0.002 * (item % 3))
        return item

    for expected, result in enumerate(
        ordered_map(work, (taken.append(i) or i for i in range(40)), 3)
    ):
        assert result == expected
        assert len(taken) <= expected + 7
