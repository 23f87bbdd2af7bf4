"""Where runs execute: on a Kubernetes cluster, or on this machine. `base` has the interface."""
