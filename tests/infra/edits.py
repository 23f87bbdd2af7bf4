"""A run, and edits of its stack file that keep its id."""

BASE = {"training": {"source": False, "worker": {"replicas": 1}, "hyperparameters": {"rate": 1}}}
EDITS = [
    {"training": {"budgetUsd": 50}},
    {"training": {"backoffLimit": 9}},
    {"training": {"restartPolicy": "OnFailure"}},
    {"training": {"successPolicy": "AllWorkers"}},
    {"training": {"timeouts": {"total": "48h"}}},
    {"training": {"timeouts": {"finish": "1h"}}},
    {"training": {"worker": {"replicas": 2}}},
    {"training": {"worker": {"gpus": 0}}},
    {"training": {"parameterServer": {"resources": {"limits": {"memory": "3Gi"}}}}},
    {"training": {"tolerations": [{"key": "spot", "operator": "Exists"}]}},
    {"training": {"imagePullSecrets": ["registry"]}},
    {"training": {"secretEnv": {"TOKEN": "value"}}},
    {"training": {"sweep": {"rate": [1]}}},
    {"storage": {"datasets": {"images": "s3://bucket/train"}}},
]
NOT_FOR_PODS = {"training": {"wait": True}, "cluster": {"gpuNodes": {"maxSize": 8}}, "tensorboard": {"enabled": True}}
