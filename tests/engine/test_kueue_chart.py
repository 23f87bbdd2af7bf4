"""The stack's values do what they are meant to in Kueue's real chart."""

import json

import yaml

from tests.engine import kueue_chart
from tests.manifests.helpers import config
from tests.tools import call, conda_bin
from tfeks.catalog import versions
from tfeks.manifests import queue


def test_chart_runs_the_tested_version_on_the_system_nodes_and_holds_up_no_other_pod(tmp_path):
    chart = kueue_chart.module() / "charts/kueue"
    assert yaml.safe_load((chart / "Chart.yaml").read_text())["version"] == versions.KUEUE
    (tmp_path / "values.json").write_text(json.dumps(queue.chart_values(config())))
    rendered = call(conda_bin("kubernetes-helm") / "helm", "template", "kueue", chart, "-f", tmp_path / "values.json")
    objects = [each for each in yaml.load_all(rendered, yaml.CSafeLoader) if each]

    (pod,) = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment")
    assert pod["containers"][0]["image"] == f"{versions.KUEUE_IMAGE}:v{versions.KUEUE}"
    assert pod["nodeSelector"] == {"tfeks.io/group": "system"}
    (files,) = (each["data"] for each in objects if each["kind"] == "ConfigMap")
    (configuration,) = map(yaml.safe_load, files.values())
    assert configuration.pop("internalCertManagement")["enable"]  # the chart's own addition
    assert configuration == queue.configuration(config())
    hooks = [hook for each in objects for hook in each.get("webhooks", ())]
    policies = {hook["rules"][0]["resources"][0]: hook["failurePolicy"] for hook in hooks}
    assert (policies["jobs"], policies["pods"], policies["deployments"]) == ("Fail", "Ignore", "Ignore")
    selectors = [hook["namespaceSelector"] for hook in hooks if hook["rules"][0]["resources"] == ["jobs"]]
    assert selectors == [{"matchLabels": {"app.kubernetes.io/managed-by": "tfeks"}}] * 2
