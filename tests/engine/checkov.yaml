# The checkov findings that are accepted, and why. Objects are Kind.namespace.name, with * for a run's hash.
# checkov's own skip-check would excuse every object at once, so test_checkov.py applies this list instead.
# It fails on a finding that is not here, and on an entry that no longer applies.

- check: CKV_K8S_43 # image digest
  objects: [Job.training.run-*]
  reason: The image is the user's choice, and training.image accepts a digest.
- check: CKV_K8S_43
  objects: &own-images
    - Deployment.training.tensorboard
    - Deployment.training.serving
    - Job.training.transfer
    - Deployment.training.tfeks-watcher
    - DaemonSet.kube-system.*-device-plugin
    - Deployment.kube-system.cluster-autoscaler
  reason: These are pinned by tag in tfeks/catalog/versions.py. Nobody has verified their digests.

- check: CKV_K8S_15 # pull policy Always
  objects: [Job.training.run-*]
  reason: A tag that moves should not change the image when a pod restarts in the middle of a run.
- check: CKV_K8S_15
  objects: *own-images
  reason: The images are public, so a pull checks no credential, and a restart should not depend on a registry.

- check: CKV_K8S_40 # uid above 10000
  objects:
    - Job.training.run-*
    - Job.training.transfer
    - Deployment.training.tensorboard
    - Deployment.training.serving
    - Deployment.training.tfeks-watcher
  reason: Uid 1000 owns the files on the volume. These pods mount no host path and share no host namespace.

- check: CKV_K8S_35 # secrets as files
  objects: [Job.training.run-*]
  reason: training.secretEnv exists for libraries that read their tokens from the environment.

- check: CKV_K8S_8 # liveness probe
  objects: [Deployment.training.tensorboard]
  reason: It is slow to answer while it loads many runs, and a restart would begin that loading again.

- check: CKV_K8S_38 # service account token
  objects: &watcher [Deployment.training.tfeks-watcher]
  reason: It works through the Kubernetes API.
- check: CKV_K8S_8
  objects: *watcher
  reason: It serves nothing to probe, and each of its requests has a timeout.
- check: CKV_K8S_9
  objects: *watcher
  reason: No Service sends it traffic.

- check: CKV_K8S_38
  objects: &autoscaler [Deployment.kube-system.cluster-autoscaler]
  reason: It works through the Kubernetes API.
- check: CKV_K8S_9 # readiness probe
  objects: *autoscaler
  reason: No Service sends it traffic. It has a liveness probe.
- check: CKV_K8S_11 # CPU limit
  objects: *autoscaler
  reason: Throttling it would delay the release of GPU nodes. Its memory is limited.

- check: CKV_K8S_11
  objects: &device-plugin [DaemonSet.kube-system.*-device-plugin]
  reason: Throttling it would delay the listing of a new node's GPUs. Its memory is limited.
- check: CKV_K8S_23 # root
  objects: *device-plugin
  reason: The kubelet's socket folder belongs to root.
- check: CKV_K8S_40
  objects: *device-plugin
  reason: It runs as root, as above.
- check: CKV_K8S_22 # read-only root file system
  objects: *device-plugin
  reason: Its makers' manifest leaves it writable, and a change could not be tried without a GPU node.
- check: CKV_K8S_8
  objects: *device-plugin
  reason: It has no health endpoint.
- check: CKV_K8S_9
  objects: *device-plugin
  reason: It has no health endpoint. The node lists its GPUs once the plugin is ready.

- check: CKV_K8S_16 # privileged
  objects: &efa-plugin [DaemonSet.kube-system.efa-device-plugin]
  reason: &as-aws AWS's chart runs it so, and a change could not be tried without an EFA node.
- {check: CKV_K8S_19, objects: *efa-plugin, reason: *as-aws} # host network
- {check: CKV_K8S_20, objects: *efa-plugin, reason: *as-aws} # privilege escalation
- {check: CKV_K8S_28, objects: *efa-plugin, reason: *as-aws} # NET_RAW
- {check: CKV_K8S_37, objects: *efa-plugin, reason: *as-aws} # capabilities
