"""DistributedDataParallel on made-up data. Runs as `python train.py`, or as `torchrun train.py` for several GPUs."""

import json
import os
from pathlib import Path

import torch
import torch.distributed as dist

HP = {"learning_rate": 0.01, "batch_size": 64, "steps": 400, "checkpoint_every": 100}
HP |= json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
RUN_DIR = Path(os.environ["TFEKS_RUN_DIR"])
HELD_OUT = 500


def save(value: object, path: Path) -> None:
    """A kill in the middle must leave the previous file whole."""
    path.parent.mkdir(exist_ok=True)
    torch.save(value, path.with_suffix(".partial"))
    path.with_suffix(".partial").replace(path)


def main() -> None:
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", init_method="env://")

    torch.manual_seed(0)  # every rank makes the same points: are they inside the unit circle?
    points = (torch.rand(4000, 2) * 2.5 - 1.25).to(device)
    labels = (points.norm(dim=1) < 1).long()
    model = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), HP["learning_rate"])

    checkpoint, step = RUN_DIR / "checkpoints" / "last.pt", 0
    if checkpoint.exists():  # on every rank, or they would be at different steps
        state = torch.load(checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
        print(f"resumed from step {step}")

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    torch.manual_seed(step * dist.get_world_size() + dist.get_rank())  # but each draws its own batches
    while step < HP["steps"]:
        batch = torch.randint(HELD_OUT, len(points), (int(HP["batch_size"]),))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(parallel(points[batch]), labels[batch]).backward()
        optimizer.step()
        step += 1
        if dist.get_rank() == 0 and (step % HP["checkpoint_every"] == 0 or step == HP["steps"]):
            accuracy = (model(points[:HELD_OUT]).argmax(dim=1) == labels[:HELD_OUT]).float().mean().item()
            print(f"step {step}: accuracy {accuracy:.4f}")
            with (RUN_DIR / "metrics.jsonl").open("a") as file:
                file.write(json.dumps({"step": step, "accuracy": accuracy}) + "\n")
            save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, checkpoint)

    print(f"rank {dist.get_rank()} of {dist.get_world_size()} ends with weights {model[2].bias.tolist()}")
    if dist.get_rank() == 0:
        save(model.cpu().state_dict(), RUN_DIR / "model" / "model.pt")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
