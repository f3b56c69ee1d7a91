"""The memory limit is the lowest of physical memory, the cgroup limits and the resource limits."""

from types import SimpleNamespace

import pytest

from ascjax.io import memory

resource = pytest.importorskip("resource")

GB = 10**9
V1_UNLIMITED = 9223372036854771712


@pytest.fixture(autouse=True)
def process_directory(tmp_path, monkeypatch):
    """An empty mock of /proc/self, on a machine with 64 GB and no resource limits."""
    monkeypatch.setattr(memory, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64 * GB))
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    return tmp_path


def test_physical_memory_is_the_limit_without_cgroups():
    assert memory.installed_bytes() == 64 * GB
    memory.require(64 * GB, "The job", "Use less.")
    with pytest.raises(memory.TooLargeError, match=r"65\.0 GB of memory, and this machine has 64\.0 GB\. Use less\."):
        memory.require(65 * GB, "The job", "Use less.")


@pytest.mark.parametrize(("limited_kind", "option"), [(resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")])
def test_resource_limit(monkeypatch, limited_kind, option):
    def get_limits(kind):
        return (2 * GB if kind == limited_kind else resource.RLIM_INFINITY, resource.RLIM_INFINITY)

    monkeypatch.setattr(resource, "getrlimit", get_limits)
    with pytest.raises(memory.TooLargeError, match=rf"ulimit {option} allows 2\.0 GB"):
        memory.require(3 * GB, "The job", "Use less.")


@pytest.mark.parametrize(
    ("membership", "mount_root", "filesystem", "files"),
    [
        pytest.param("0::/", "/", "cgroup2 cgroup2 rw", {"memory.max": 2 * GB}, id="v2_container"),
        pytest.param(
            "0::/slurm/job_7/step_0",
            "/",
            "cgroup2 cgroup2 rw",
            {"slurm/memory.max": 9 * GB, "slurm/job_7/memory.max": 2 * GB, "slurm/job_7/step_0/memory.max": "max"},
            id="v2_nested",
        ),
        pytest.param(
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
            "/",
            "cgroup cgroup rw,memory",
            {
                "other/memory.limit_in_bytes": GB,
                "slurm/job_7/memory.limit_in_bytes": 2 * GB,
                "slurm/job_7/step_0/memory.limit_in_bytes": V1_UNLIMITED,
            },
            id="v1_nested",
        ),
        pytest.param(
            "4:memory:/docker/abc/task",
            "/docker/abc",
            "cgroup cgroup rw,memory",
            {"memory.limit_in_bytes": 9 * GB, "task/memory.limit_in_bytes": 2 * GB},
            id="v1_container",
        ),
        pytest.param(
            "4:memory:/pod/abc",
            "/pod/abc",
            "cgroup cgroup rw,memory",
            {"memory.limit_in_bytes": V1_UNLIMITED, "memory.stat": f"rss 5\nhierarchical_memory_limit {2 * GB}"},
            id="v1_limit_above_the_mount",
        ),
    ],
)
def test_cgroup_limit(process_directory, membership, mount_root, filesystem, files):
    mount_point = process_directory / "cgroup mount"
    for name, content in files.items():
        (mount_point / name).parent.mkdir(parents=True, exist_ok=True)
        (mount_point / name).write_text(f"{content}\n")
    escaped_mount_point = str(mount_point).replace(" ", r"\040")
    (process_directory / "cgroup").write_text(f"{membership}\n")
    (process_directory / "mountinfo").write_text(
        f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"40 20 0:36 {mount_root} {escaped_mount_point} rw shared:9 - {filesystem}\n"
    )
    assert memory.installed_bytes() == 2 * GB
    with pytest.raises(memory.TooLargeError, match=r"cgroup allows 2\.0 GB"):
        memory.require(3 * GB, "The job", "Use less.")


def test_malformed_process_files_are_ignored(process_directory):
    (process_directory / "cgroup").write_text("malformed\n0::/\n")
    (process_directory / "mountinfo").write_bytes(b"malformed \xff\n")
    assert memory.installed_bytes() == 64 * GB
