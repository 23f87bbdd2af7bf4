"""The programs that a cluster is made of."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.tools import ToolError, call, conda_bin

# Debian 12's containerd is too old for Kubernetes releases after 1.35.
KUBERNETES = "1.34"
CNI_PLUGINS = Path("/usr/lib/cni")
DEBIAN_PACKAGES = {
    "containerd": "containerd",
    "containernetworking-plugins": str(CNI_PLUGINS / "bridge"),
    "debootstrap": "debootstrap",
    "iproute2": "ip",
    "iptables": "iptables",
    "openssl": "openssl",
    "util-linux": "nsenter",
}


def require_root_on_linux() -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise ToolError(
            "The test cluster runs a real kubelet, so it needs root on Debian-based Linux, micromamba on "
            "PATH and about 8 GB of disk. Run this again as root, ideally in a throw-away virtual machine."
        )


def install_debian_packages() -> None:
    missing = [package for package, program in DEBIAN_PACKAGES.items() if not shutil.which(program)]
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise ToolError(f"There is no apt-get here; install the equivalents of: {', '.join(missing)}.")
    print(f"Installing {', '.join(missing)}", file=sys.stderr, flush=True)
    # An unrelated repository that is unreachable fails the update, but not the install.
    subprocess.run(["apt-get", "update"], capture_output=True)
    install = ["apt-get", "-o", "DPkg::Lock::Timeout=300", "install", "--yes", "--no-install-recommends"]
    call("env", "DEBIAN_FRONTEND=noninteractive", *install, *missing)


def cluster_bin() -> Path:
    kubernetes = [f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node", "client")]
    return conda_bin(*kubernetes, "etcd", "coredns", "runc")
