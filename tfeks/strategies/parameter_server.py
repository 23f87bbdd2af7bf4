"""TensorFlow's ParameterServerStrategy: a chief hands out steps to workers, and servers hold the variables."""

from .all_reduce import AllReduce


class ParameterServerStrategy(AllReduce):
    name = "parameter-server"
    has_servers = True

    def reduces_keras_gradients(self, workers: int, gpus: int) -> bool:
        return gpus > 1  # only within a worker
