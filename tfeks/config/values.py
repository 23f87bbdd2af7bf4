"""Parsers for single values. Each returns one canonical form, or raises a ValueError that says how to fix it."""

import ipaddress
import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from .problems import nearest

TRUE = ("true", "yes", "on")
_DECIMAL = r"(?:[0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.([0-9]{1,99}))?(?:[eE][-+]?[0-9]{1,3})?")
# Spellings that the number would not bring back: 1.10, 007, 2026_01_15, and a commit such as 1234e56.
_MAY_BE_TEXT = re.compile(
    r"[-+]?(?:[0-9]*\.[0-9]+0|0[0-9_]+|(?![0-9]{1,3}(?:_[0-9]{3})+$)[0-9]+_[0-9_]+)|-0"
    r"|(?![0-9]{1,3}[eE][0-9]$|[0-9][eE][0-9]{2}$)[0-9]+[eE][0-9]+"
)
_BYTES = {"Ti": 2**40, "T": 10**12, "Gi": 2**30, "G": 10**9, "Mi": 2**20, "M": 10**6, "Ki": 2**10, "k": 1000}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class Spelt:
    """A number or a text that remembers how it was written, and what Pulumi makes of that."""

    written: str
    for_pulumi: Any
    in_stack_file = False  # which Pulumi saves again, with its own spellings


class _Integer(Spelt, int):
    pass


class _Float(Spelt, float):
    pass


class _Text(Spelt, str):
    pass


def spelt(value: int | float | str, written: str, for_pulumi: Any) -> Any:
    marked: Spelt = {int: _Integer, float: _Float, str: _Text}[type(value)](value)
    marked.written, marked.for_pulumi = written, for_pulumi
    return marked


def unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [unmarked(item) for item in value]
    return json.loads(json.dumps(value)) if isinstance(value, Spelt) else value


def text(value: object) -> str:
    """A scalar as text. YAML has already read an unquoted `4` or `true` as something else."""
    if isinstance(value, Spelt):
        return value.written
    if isinstance(value, bool | int | float):
        return json.dumps(_whole(value))
    if not isinstance(value, str):
        raise ValueError("is not text. Give a single value, in quotes if it has YAML punctuation.")
    if "\0" in value:
        raise ValueError("contains a NUL character, which a process cannot be given. Remove it.")
    return value


def texts(value: object) -> list[str]:
    if not isinstance(value, list):
        raise ValueError("is not a list.")
    return [text(item) for item in value]


def matching(pattern: str, expected: str, *, lower: bool = False) -> Callable[[object], str]:
    def parse(value: object) -> str:
        word = text(value).strip()
        word = word.lower() if lower else word
        if not re.fullmatch(pattern, word, re.ASCII):
            raise ValueError(f"is not valid. Use {expected}.")
        return word

    return parse


def one_of(*choices: str) -> Callable[[object], str]:
    def fold(word: str) -> str:
        return re.sub(r"[-_ ]", "", word).lower()

    def parse(value: object) -> str:
        word = text(value)
        for choice in choices:
            if fold(word) == fold(choice):
                return choice
        match = nearest(word, choices)
        hint = f" Did you mean {match}?" if match else ""
        raise ValueError(f"is not one of {', '.join(choices)}.{hint}")

    return parse


def integer(low: int, high: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        number = canonical(value.strip() if isinstance(value, str) else value)
        if type(number) is not int or not low <= number <= high:
            raise ValueError(f"is not a whole number from {low} to {high}.")
        return number

    return parse


def boolean(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in (*TRUE, "false", "no", "off"):
        raise ValueError("is neither true nor false.")
    return word in TRUE


def dollars(value: object) -> float:
    number = canonical(value.strip().removeprefix("$") if isinstance(value, str) else value)
    if type(number) not in (int, float) or not 0 < number <= 1e9:
        raise ValueError("is not an amount of dollars above 0. Write it like 50 or 12.5.")
    return float(number)


def millicores(value: object) -> int:
    match = re.fullmatch(rf"({_DECIMAL})\s*(m?)", text(value).strip())
    amount = Decimal(match[1]) * (1 if match[2] else 1000) if match else Decimal(0)
    if not 1 <= amount <= 10**7 or amount % 1:
        raise ValueError("is not an amount of CPU. Write cores (2, 0.5) or whole millicores (500m).")
    return int(amount)


def size(value: object) -> int:
    """Bytes. Kubernetes would read `8` as 8 bytes and `512m` as 0.512 bytes, so both are refused."""
    match = re.fullmatch(rf"({_DECIMAL})\s*([A-Za-z]*)", text(value).strip())
    if not match:
        raise ValueError("is not a size. Write it like 512Mi or 8Gi.")
    number, unit = match.groups()
    if not unit and number.isdecimal() and int(number) >= 2**20:  # as `format_size` writes an odd amount
        return int(number)
    if unit not in _BYTES:
        meant = unit[:1].upper() + "i"
        fault = {"": "has no unit", "m": "means thousandths of a byte"}.get(unit, "has an unknown unit")
        raise ValueError(f"{fault}. Write {number}{meant if meant in _BYTES else 'Gi'}.")
    amount = math.ceil(Decimal(number) * _BYTES[unit])
    if not 2**20 <= amount <= 2**60:
        raise ValueError("is out of range. Use at least 1Mi and at most 1048576Ti.")
    return amount


def quantity(value: object) -> Decimal:
    """In any of Kubernetes' spellings."""
    from kubernetes.utils import parse_quantity  # slow to import, and only a pod template needs it

    with suppress(ValueError, ArithmeticError):
        if 0 <= (amount := Decimal(parse_quantity(text(value)))) < 2**63:
            return amount
    raise ValueError("is not a quantity. Write it like 2, 500m or 20Gi.")


def duration(value: object) -> int:
    """Seconds."""
    word = text(value).lower().replace(" ", "")
    if not re.fullmatch(rf"(?:{_DECIMAL}[dhms]){{1,4}}", word):
        raise ValueError("is not a duration with a unit. Write it like 45s, 90m, 1h30m or 2d.")
    seconds = sum(Decimal(n) * _SECONDS[unit] for n, unit in re.findall(rf"({_DECIMAL})([dhms])", word))
    if not 1 <= seconds <= 365 * _SECONDS["d"]:
        raise ValueError("is out of range. Use at least 1s and at most 365d.")
    return math.ceil(seconds)


def format_millicores(amount: int) -> str:
    return f"{amount}m" if amount % 1000 else str(amount // 1000)


def format_size(amount: int) -> str:
    return next((f"{amount // n}{unit}" for unit, n in _BYTES.items() if amount % n == 0), str(amount))


def format_duration(seconds: int) -> str:
    parts = ((seconds // 3600, "h"), (seconds // 60 % 60, "m"), (seconds % 60, "s"))
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"


def kubernetes_version(value: object) -> str:
    # YAML reads an unquoted 1.40 as 1.4.
    return f"{value:.2f}" if isinstance(value, float) and round(value, 2) == value else text(value).lstrip("v")


def cidr(value: object) -> str:
    try:
        return str(ipaddress.IPv4Network(text(value).strip()))
    except ValueError as error:
        raise ValueError(f"is not an IPv4 range ({error}). Write it like 203.0.113.0/24.") from None


def listed(value: object) -> object:
    """Accepts a single string in place of a list."""
    return [value] if isinstance(value, str) else value


def hyperparameter(value: Any) -> Any:
    """As written, except that `pulumi config set` stores 0.001 and True as text."""
    if isinstance(value, dict):
        return {key: hyperparameter(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [hyperparameter(item) for item in value]
    if not isinstance(value, str) or isinstance(meant := canonical(value), str):
        return value
    if isinstance(meant, bool):
        return meant
    return value if may_be_text(value) else spelt(json.loads(value), str(value), value)


def may_be_text(number: str) -> bool:
    """Whether a number's spelling says more than its value does."""
    loses_digits = re.fullmatch(r"-?[0-9]+\.[0-9]+", number) and Decimal(number) != Decimal(repr(float(number)))
    return bool(loses_digits or _MAY_BE_TEXT.fullmatch(number))


def canonical(value: Any) -> Any:
    """One form for all that spells the same number: 3, 3.0 and "3.00" give 3."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    if value in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return value.lower() == "true"
    if isinstance(value, str) and _JSON_NUMBER.fullmatch(value) and math.isfinite(float(value)):
        value = json.loads(value)
    return _whole(unmarked(value))


def _whole(value: Any) -> Any:
    # Go's JSON encoder, and so Pulumi, writes whole floats below 1e21 as integers.
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return int(Decimal(repr(value)))
    return value
