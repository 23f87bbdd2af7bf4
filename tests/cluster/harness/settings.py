"""What each of the cluster's programs is told."""

import base64
import json
import re
from pathlib import Path

from tests.cluster.harness.images import SANDBOX_IMAGE
from tests.cluster.harness.programs import CNI_PLUGINS
from tests.tools import call

CONTEXT = "tfeks-test"
NODE = "tfeks-test-node"
BRIDGE = "cluster0"
# The bridge's address serves as API server, node and DNS server.
ADDRESS, SUBNET = "10.88.0.1", "10.88.0.0/16"
API_SERVICE = "10.96.0.1"  # where pods look for the API server
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
CPUS, MEMORY_GIB, GPUS = 64, 256, 8


def write(path: Path, content: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return path


def certificate(folder: Path, name: str) -> str:
    """Write a self-signed tls.crt and tls.key for a name such as `IP:10.0.0.1`. Returns the first in base64."""
    folder.mkdir(parents=True, exist_ok=True)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "tls.key"]
    names = ["-subj", f"/CN={folder.name}", "-addext", f"subjectAltName={name}"]
    call("openssl", "req", "-x509", *key, *names, "-out", folder / "tls.crt")
    return base64.b64encode((folder / "tls.crt").read_bytes()).decode()


def kubeconfig(certificate: bytes, token: str, server: str = f"https://{ADDRESS}:6443") -> dict:
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(certificate).decode()}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": {"token": token}}],
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "current-context": CONTEXT,
    }


def etcd(home: Path) -> list[str]:
    return ["etcd", f"--data-dir={home}/etcd", "--unsafe-no-fsync", "--log-level=warn"]


def api_server(home: Path, token: str, store: str = "http://127.0.0.1:2379") -> list[str]:
    tokens = write(home / "tokens.csv", f"{token},admin,admin,system:masters\n")
    return [
        "kube-apiserver",
        f"--etcd-servers={store}",
        f"--advertise-address={ADDRESS}",
        f"--cert-dir={home}/certificates",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={home}/accounts.key",
        f"--service-account-signing-key-file={home}/accounts.key",
    ]


def extensible(home: Path) -> list[str]:
    """More flags for the API server: for aggregated APIs, and for policies that edit objects."""
    return [
        "--enable-aggregator-routing",  # to a Service's endpoints, since no kube-proxy serves its address
        f"--proxy-client-cert-file={home}/proxy/tls.crt",
        f"--proxy-client-key-file={home}/proxy/tls.key",
        f"--requestheader-client-ca-file={home}/proxy/tls.crt",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]


def controller_manager(home: Path) -> list[str]:
    return [
        "kube-controller-manager",
        *_single_copy(home),
        f"--root-ca-file={home}/certificates/apiserver.crt",
        f"--service-account-private-key-file={home}/accounts.key",
        f"--flex-volume-plugin-dir={home}/flex",
        "--pvclaimbinder-sync-period=2s",
        # A busy machine must not pass for a lost node.
        "--node-monitor-grace-period=10m",
    ]


def scheduler(home: Path) -> list[str]:
    return ["kube-scheduler", *_single_copy(home)]


def _single_copy(home: Path) -> list[str]:
    return [f"--kubeconfig={home}/kubeconfig", "--leader-elect=false", "--secure-port=0"]


def coredns(home: Path) -> list[str]:
    corefile = f"""
        . {{
            bind {ADDRESS}
            kubernetes cluster.local in-addr.arpa {{
                kubeconfig {home}/kubeconfig
                ttl 1
            }}
        }}
    """
    return ["coredns", f"-conf={write(home / 'Corefile', corefile)}"]


def containerd(home: Path) -> list[str]:
    ipam = {"type": "host-local", "subnet": SUBNET, "gateway": ADDRESS, "dataDir": f"{home}/addresses"}
    ipam["routes"] = [{"dst": f"{API_SERVICE}/32", "gw": ADDRESS}]
    bridge = {"type": "bridge", "bridge": BRIDGE, "ipam": ipam}
    write(home / "cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    config = f"""
        version = 2
        root = "{home}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{SANDBOX_IMAGE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{bin_dir = "{CNI_PLUGINS}", conf_dir = "{home}/cni"}}
    """
    return ["containerd", f"--config={write(home / 'containerd.toml', config)}"]


def kubelet(home: Path, cgroup: str) -> list[str]:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        # Only the cluster's own namespace can reach the kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": f"/{cgroup}",
        "failCgroupV1": False,
        "failSwapOn": False,
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "makeIPTablesUtilChains": False,
        "evictionHard": {"memory.available": "1Mi", "nodefs.available": "1Mi", "imagefs.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "volumePluginDir": f"{home}/flex",
        "maxPods": 250,
    }
    return [
        "kubelet",
        f"--config={write(home / 'kubelet.json', config)}",
        f"--kubeconfig={home}/kubeconfig",
        f"--hostname-override={NODE}",
        f"--node-ip={ADDRESS}",
    ]


def kubelet_view(home: Path) -> dict[str, Path]:
    """Files to mount over the real ones, for the kubelet alone."""
    view = home / "kubelet-view"
    # A larger machine than the real one lets the pods of several tests be scheduled at once.
    # The CPUs have no topology, so the kubelet counts them but pins nothing to them.
    for cpu in range(CPUS):
        (view / f"system/cpu/cpu{cpu}").mkdir(parents=True)
    write(view / "system/cpu/online", f"0-{CPUS - 1}\n")
    meminfo = re.sub(r"MemTotal:.*", f"MemTotal: {MEMORY_GIB << 20} kB", Path("/proc/meminfo").read_text())
    # The kubelet would otherwise set these for the whole machine, and leave them set.
    tunables = {
        "vm/overcommit_memory": 1,
        "vm/panic_on_oom": 0,
        "kernel/panic": 10,
        "kernel/panic_on_oops": 1,
    }
    return {
        "/sys/devices/system": view / "system",
        "/proc/meminfo": write(view / "meminfo", meminfo),
        **{f"/proc/sys/{name}": write(view / name, value) for name, value in tunables.items()},
    }
