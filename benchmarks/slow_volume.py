"""A folder behind FUSE, where each request waits as it would for a network file system. Needs root."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LATENCY_MICROSECONDS = 1000
_CALLS = ("__lxstat64", "lstat64", "open64", "__open64_2", "pread64", "pwrite64", "rename", "mkdir", "opendir")
# On x86-64 and Arm, four registers hold the arguments of each of those.
_WAIT = """
long {name}(long a, long b, long c, long d) {{
    usleep({microseconds});
    return ((long (*)(long, long, long, long)) dlsym((void *) -1, "{name}"))(a, b, c, d);
}}
"""


@contextmanager
def mounted(at: Path) -> Iterator[None]:
    if not shutil.which("bindfs"):
        raise SystemExit("This benchmark needs bindfs: apt-get install bindfs")
    with tempfile.TemporaryDirectory() as scratch:
        (backing := Path(scratch, "files")).mkdir()
        backing.chmod(0o777)
        source = "int usleep(unsigned); void *dlsym(void *, const char *);"
        source += "".join(_WAIT.format(name=name, microseconds=LATENCY_MICROSECONDS) for name in _CALLS)
        library = f"{scratch}/wait.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-w", "-xc", "-", "-o", library], input=source.encode(), check=True)
        subprocess.run(["env", f"LD_PRELOAD={library}", "bindfs", "--multithreaded", backing, at], check=True)
        try:
            yield
        finally:
            subprocess.run(["umount", "--lazy", at], check=True)
