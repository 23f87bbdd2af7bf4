"""How AWS identities are compared, and whose a file system is."""

import re

# Project and stack names are unique only within one state backend, so a file system also names a person.
OWNER_TAG = "tfeks:owner"


def principal(arn: str) -> str:
    """The same ARN for a role and for its sessions. The path is dropped: a session's ARN has none."""
    arn = re.sub(r":sts::([0-9]+):assumed-role/([^/]+)/.*", r":iam::\1:role/\2", arn)
    return re.sub(r"/.*/", "/", arn)


def owner(arn: str) -> str:
    """The caller as a tag value that stays the same from one sign-in to the next.

    People who share a role through single sign-on have their user name as the session name. Other session names
    are usually generated, so those callers count as their role.
    """
    signed_on = re.search(r":assumed-role/(?:AWSReservedSSO_[^/]+/(.+)|[^/]+/(.+@.+))", arn)
    name = f"sso/{signed_on[1] or signed_on[2]}" if signed_on else principal(arn).rpartition(":")[2]
    return name.replace(",", "_")  # IAM allows commas, and tags do not
