"""A user's machine, from which the commands look for a cluster."""

import json
import shlex

import yaml

from tests.cli.support import tfeks


def kubeconfig(port, user=None):
    return {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": "test", "user": user or {"token": "token"}}],
    }


class Laptop:
    def __init__(self, root, monkeypatch):
        self.root = root
        (root / "Pulumi.yaml").write_text("name: tfeks\nruntime: python\n")
        self.configure({})
        monkeypatch.chdir(root)
        monkeypatch.setenv("PATH", str(root))
        monkeypatch.setenv("PULUMI_HOME", str(root))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("PULUMI_STACK", raising=False)
        monkeypatch.setenv("KUBECONFIG", str(root / "absent"))

    def configure(self, config):
        (self.root / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": config}))

    def existing(self, document, context="test", **more):
        (self.root / "kube.yaml").write_text(document if isinstance(document, str) else json.dumps(document))
        cluster = {"existing": {"context": context, "kubeconfig": "kube.yaml"}, "namespace": "team"}
        self.configure({"tfeks:cluster": cluster, "tfeks:storage": {"claimName": "results"}, **more})

    def pulumi(self, script):
        (self.root / "pulumi").write_text(f"#!/bin/sh\n{script}\n")
        (self.root / "pulumi").chmod(0o755)

    def deploy(self, outputs, *types):
        """Gives the stack a state with these outputs, and resources of these types."""
        resources = [{"type": "pulumi:pulumi:Stack", "outputs": outputs}, *({"type": each} for each in types)]
        self.pulumi(f"[ $2 = export ] && printf %s {shlex.quote(json.dumps({'deployment': {'resources': resources}}))}")

    def tfeks(self, *arguments):
        done = tfeks(*arguments)
        return done.returncode, done.stdout, done.stderr

    def refusal(self, *arguments, status=1):
        code, out, err = self.tfeks(*arguments)
        assert (code, out, err.count("\n")) == (status, "", 1), err
        return err
