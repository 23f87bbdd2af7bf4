"""The launcher under real PyTorch, torchrun and Lightning."""

import signal

import pytest

from tests import environments
from tests.support import wait_for

pytestmark = pytest.mark.pytorch


def test_lightning_gives_each_pod_its_own_rank_and_one_model(local):
    script = """
        import lightning, torch

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.zeros(1))
            def training_step(self, *_):
                return self.weight.sum() * (1 + 2 * INDEX)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=1)

        options = dict(accelerator="cpu", devices=1, num_nodes=2, strategy="ddp", logger=False)
        trainer, model = lightning.Trainer(max_steps=1, enable_checkpointing=False, **options), Model()
        trainer.fit(model, torch.utils.data.DataLoader(range(8)))
        (RUN / TASK).write_text(f"{trainer.global_rank} {model.weight.item()}")
    """
    local.configure(script, strategy="pytorch", backoffLimit=0)
    done, run = local.run(python=environments.python("torch")), local.run_directory()
    assert done.returncode == 0, done.stderr
    assert (run.text("worker-0"), run.text("worker-1"), run.record["warnings"]) == ("0 -2.0", "1 -2.0", [])


def test_data_loader_outlives_sigterm_until_the_last_checkpoint(local):
    script = """
        import torch
        signal.signal(signal.SIGTERM, lambda *_: (RUN / "stop").touch())
        for step, _ in enumerate(torch.utils.data.DataLoader(range(10**6), num_workers=1)):
            (RUN / "ready").touch()
            stopping = (RUN / "stop").exists()
            time.sleep(0.5)
            if stopping:
                sys.exit((RUN / "checkpoint").touch())
    """
    local.configure(script, strategy="pytorch", worker={"replicas": 1}, shell=True, command="python train.py; true")
    run, process = local.run_directory(), local.start(python=environments.python("torch"))
    wait_for((run.path / "ready").exists)
    process.send_signal(signal.SIGTERM)
    process.wait()
    assert (run.path / "checkpoint").exists()


def test_torchruns_own_connections_do_not_pass_for_the_scripts(local):
    local.configure("time.sleep(2)", strategy="pytorch", command="torchrun train.py", backoffLimit=0)
    done = local.run(python=environments.python("torch"))
    assert (done.returncode, "each trained alone" in done.stderr) == (0, True)
