"""Text that refers to variables whose values are known only in the pod.

Kubernetes writes such a reference as $(NAME). Here it is the name between two NULs, which no other text can hold.
"""

import re
import shlex
from collections.abc import Callable, Collection, Sequence

from ..agent.variables import shell_text_index
from ..config import limits


def to(name: str) -> str:
    return f"\0{name}\0"


def names(text: str) -> list[str]:
    return text.split("\0")[1::2]


def expand(text: str, value_of: Callable[[str], str | None]) -> str:
    """As the kubelet does: $$ is one $, and a reference to an unknown variable stays as it is."""
    size = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal size
        value = value_of(match[1]) if match[1] else "$"
        if (size := size + len(value or "")) > limits.SETTINGS_BYTES:
            limit = f"{limits.SETTINGS_BYTES >> 10} KiB"
            raise ValueError(f"is larger than {limit} once its $(NAME)s are filled in, which is the limit. Shorten it.")
        return match[0] if value is None else value

    return re.sub(r"\$\$|\$\(([^)]+)\)", replace, text)


def _spelt(text: str, literal: Callable[[str], str], reference: str) -> str:
    parts = enumerate(text.split("\0"))
    return "".join(reference % part if at % 2 else part and literal(part) for at, part in parts)


def for_kubelet(text: str) -> str:
    return _spelt(text, lambda part: part.replace("$", "$$"), "$(%s)")


def for_shell(words: Sequence[str]) -> str:
    return " ".join(_spelt(word, shlex.quote, '"${%s}"') or "''" for word in words)


def for_launcher(words: Sequence[str], expanded: Collection[str]) -> list[str]:
    """The launcher fills in the variables in `expanded`. Any other needs a shell."""
    words, at = list(words), shell_text_index(words)
    if at is not None and "'" not in words[at]:  # the command's own shell will do
        words[at] = _spelt(words[at], str, "${%s}")
    if any(name not in expanded or number == at for number, word in enumerate(words) for name in names(word)):
        return ["sh", "-c", f"exec {for_shell(words)}"]
    return [_spelt(word, str, "$(%s)") for word in words]
