"""Kueue's chart. Its registry and its image are out of the tests' reach, so they install only its definitions."""

import json
import shutil
from pathlib import Path

import yaml

from tests.tools import GO, cached, call
from tfeks.catalog import versions

_KINDS = ("clusterqueues", "localqueues", "resourceflavors", "workloadpriorityclasses")


def module() -> Path:
    """The release that the tests run, which has the real chart too."""
    return Path(json.loads(call("go", "-C", GO / "kueue", "mod", "download", "-json", "sigs.k8s.io/kueue"))["Dir"])


def stand_in(project: Path) -> None:
    """Helm takes a folder that has a chart's name in place of that chart, and then asks no registry."""

    def build(chart: Path) -> None:
        (chart / "crds").mkdir(parents=True)
        (chart / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": "kueue", "version": versions.KUEUE}))
        for kind in _KINDS:
            definition = yaml.safe_load(
                (module() / f"config/components/crd/bases/kueue.x-k8s.io_{kind}.yaml").read_text()
            )
            definition["spec"]["versions"] = [each for each in definition["spec"]["versions"] if each["storage"]]
            (chart / f"crds/{kind}.yaml").write_text(json.dumps(definition))

    shutil.copytree(cached("kueue-chart", (versions.KUEUE, _KINDS), build), project / versions.KUEUE_CHART)
