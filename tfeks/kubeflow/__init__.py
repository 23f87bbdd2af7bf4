"""Turns a TFJob, PyTorchJob or MPIJob into a run file. docs/guides/kubeflow.md has the rules."""

from .job import Imported, translate

__all__ = ["Imported", "translate"]
