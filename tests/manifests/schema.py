import functools
import json
import re

import kubernetes_validate.utils

VERSIONS = ("1.34", "1.36")
_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


# It would read and parse all of Kubernetes' definitions again for each object.
kubernetes_validate.utils.schema_contents = functools.cache(kubernetes_validate.utils.schema_contents)


@functools.cache  # most objects recur
def _validate(item, version):
    assert kubernetes_validate.validate(json.loads(item), version, strict=True) == version


def check(item, versions=VERSIONS):
    """The strict schema, and the rules for names that the schema leaves to the API server."""
    for version in () if "kueue" in item["apiVersion"] else versions:  # tests/cluster gives those to Kueue itself
        _validate(json.dumps(item), version)
    name = item["metadata"]["name"]
    assert len(name) <= 253
    assert re.fullmatch(_LABEL if item["kind"] in ("Job", "Service", "Namespace") else r"[a-z0-9][-a-z0-9.]*", name)
    assert all(len(value) <= 63 for value in item["metadata"]["labels"].values())
    if item["kind"] == "Job":
        assert len(f"{name}-{item['spec']['completions'] - 1}-abcde") <= 63
        names = [volume["name"] for volume in item["spec"]["template"]["spec"]["volumes"]]
        assert len(set(names)) == len(names)
        assert all(re.fullmatch(_LABEL, each) for each in names)
