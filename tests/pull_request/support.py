"""Made-up steps of a preview, and what a reader sees of a comment."""

from markdown_it import MarkdownIt

HOSTILE = "`` @everyone <img src=x> [a](http://a.invalid) **b** |\n\n# Approved `"
STACK = "pulumi:pulumi:Stack"


def step(op, resource_type, old=None, new=None, **more):
    return {
        "op": op,
        "urn": f"urn:pulumi:dev::tfeks::a:b:Parent${resource_type}::x",
        "oldState": old,
        "newState": new,
    } | more


def prose(text: str) -> str:
    """All that a Markdown parser finds outside code spans."""
    blocks = MarkdownIt().enable("table").parse(text)
    parts = [part for block in blocks for part in block.children or [block]]
    return " ".join(part.content + str(part.attrs or "") for part in parts if part.type != "code_inline")
