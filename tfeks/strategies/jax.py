"""One JAX process to a worker, with all of its GPUs. The variables are those of Kubeflow's JAX runtime."""

from .base import JAX, Strategy, TaskContext, index


class Jax(Strategy):
    name = example = "jax"
    default_image = "nvcr.io/nvidia/jax:25.10-py3"
    local_packages = ("jax", "jax[cuda12]")
    frameworks = (JAX,)
    distributed_pattern = r"distributed|JAX_COORDINATOR_ADDRESS"
    advice_when_alone = "Call jax.distributed.initialize, or use `strategy: independent`."

    def variables(self, task: TaskContext) -> dict[str, str]:
        host, port = task.addresses["worker-0"]
        values = {
            "JAX_COORDINATOR_ADDRESS": f"{host}:{port}",
            "JAX_NUM_PROCESSES": str(len(task.addresses)),
            "JAX_PROCESS_ID": str(index(task.name)),
        }
        return values | ({"JAX_COORDINATOR_BIND_ADDRESS": f"{host}:{port}"} if host == "127.0.0.1" else {})
