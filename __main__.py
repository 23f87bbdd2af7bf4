"""The Pulumi program: an EKS cluster with a GPU node group, and a distributed training Job on it."""

from pathlib import Path

import pulumi

from tfeks.infra import ExistingCluster, Platform, Training, load_config, other_outputs, park

config = load_config(Path(__file__).parent)

if config.cluster.parked:
    outputs = park(config)  # keeps the data, and removes all that bills by the hour
else:
    # The cluster, its node groups and its file system, with a Kubernetes provider bound to its kubeconfig.
    platform = ExistingCluster(config) if config.cluster.existing else Platform("platform", config)

    # The PVC, the hyperparameter ConfigMap, and the Job with its parameter-server and worker containers.
    training = Training("training", config, platform.provider, volumes=platform.volumes, needs=platform.ready)

    pulumi.export("kubeconfig", platform.kubeconfig)
    pulumi.export("job_name", training.job_name)
    outputs = other_outputs(config, platform, training)

for name, value in outputs.items():  # the `tfeks` command and the next update read these
    pulumi.export(name, value)
