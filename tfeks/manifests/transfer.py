"""The short-lived pod through which the `tfeks` command reaches the volume."""

from ..agent import layout
from ..catalog import versions
from ..config import PlatformInfo
from . import volumes
from .common import COMPONENT_LABEL, MANAGED_BY, Manifest, manifest, mount, restricted_container

NAME = "transfer"
LOCK = f"{layout.SCRATCH}/in-use"
START_SECONDS = 900
CONNECT_SECONDS = 60
# The deadline removes a pod that never starts. This patch lifts it, so that no long transfer is cut off.
STARTED = {"spec": {"activeDeadlineSeconds": None}}

# Gives the command time to connect, then lasts as long as the process that serves it holds the lock.
_KEEPER = f"""\
import fcntl, signal, sys, time
def leave(*_):
    fcntl.flock(open({LOCK!r}, "w"), fcntl.LOCK_EX)
    sys.exit(0)
signal.signal(signal.SIGTERM, leave)
time.sleep({CONNECT_SECONDS})
leave()
"""


def job(platform: PlatformInfo, name: str, *, datasets: bool = False) -> Manifest:
    """A Job and not a bare pod, because a finished pod that nobody removes keeps the claim from being deleted."""
    volume_labels, placement = volumes.beside_volume(platform)
    buckets = volumes.datasets(platform) if datasets else {}
    container = {
        "name": NAME,
        "image": platform.helpers.image or versions.TRANSFER_IMAGE,
        "command": ["python3", "-I", "-c", _KEEPER],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        "securityContext": restricted_container(),
        "volumeMounts": [
            mount("data", layout.DATA),
            mount("scratch", layout.SCRATCH),
            *(mount(each["name"], path, read_only=True) for path, each in buckets.items()),
        ],
    }
    pod = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        **placement,
        "containers": [container],
        "volumes": [
            volumes.data_volume(platform),
            {"name": "scratch", "emptyDir": {}},
            *buckets.values(),
        ],
    }
    labels = {COMPONENT_LABEL: NAME}
    spec = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": START_SECONDS,
        "ttlSecondsAfterFinished": 0,
        "template": {"metadata": {"labels": MANAGED_BY | labels | volume_labels}, "spec": pod},
    }
    return manifest("batch/v1", "Job", name, platform.namespace, labels, spec=spec)
