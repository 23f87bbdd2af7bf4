"""A TensorBoard pod for as long as a command wants it. If the command dies, nothing moves its Job's deadline on."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...config import PlatformInfo
from ...errors import Failure
from ...manifests import tensorboard
from ..base import OnProgress
from . import unqueued
from .api import Api
from .forwarding import Target, forward

_LEASE_SECONDS = 120


@contextmanager
def serve(api: Api, platform: PlatformInfo, folders: str, port: int | None, progress: OnProgress) -> Iterator[str]:
    name, over = f"tfeks-tensorboard-{uuid.uuid4().hex[:8]}", threading.Event()
    path, job = f"jobs/{name}", tensorboard.job(platform, name, folders, _LEASE_SECONDS)
    began = time.time()

    def renew() -> None:
        nonlocal began
        while not over.wait(_LEASE_SECONDS / 4):
            with suppress(Failure):
                if not api.patch(
                    path, {"spec": {"activeDeadlineSeconds": round(time.time() - began) + _LEASE_SECONDS}}
                ):
                    began = time.time()
                    unqueued.start(api, platform, job)  # it has expired while this machine slept

    renewing = threading.Thread(target=renew, daemon=True)
    absent = "its pod has ended. Check that its image has tensorboard, or set tensorboard.image."
    target = Target("TensorBoard", path, {"batch.kubernetes.io/job-name": name}, tensorboard.PORT, absent)
    try:
        unqueued.start(api, platform, job)
        renewing.start()
        with forward(api, target, port, progress) as address:
            yield address
    finally:
        over.set()
        with suppress(Failure):
            api.delete(path)
