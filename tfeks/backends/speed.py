"""Where the time of a Keras run's latest epoch has gone, and what would make it faster."""

from typing import Any

from ..agent.volume.wire import Message

_MUCH = 1 / 3  # with such a share, twice the GPUs cannot bring more than one and a half times the speed


def checked(data: Message) -> Message | None:
    """A script can edit the file. `input` and `communication` are shares of the time, and the second may be unknown."""
    speed: Message = {name: data.get(name) for name in ("examples_per_second", "input", "communication", "undivided")}
    shares = speed["input"], speed["communication"] or 0
    is_sound = _is_within(speed["examples_per_second"], 1e15) and all(_is_within(each, 1) for each in shares)
    return speed if is_sound else None


def _is_within(value: Any, most: float) -> bool:
    return type(value) in (int, float) and 0 <= value <= most


def summary(speed: Message) -> str:
    rate, waiting, talking = speed["examples_per_second"], speed["input"], speed["communication"]
    rest = max(0, 1 - waiting - (talking or 0))
    last = " and communicating" if talking is None else f", {talking or 0:.0%} communicating"
    examples = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    return f"{examples} examples a second: {waiting:.0%} waiting for input, {rest:.0%} computing{last}"


def advice(speed: Message) -> str:
    """Empty while more GPUs would help."""
    waiting, talking = speed["input"], speed["communication"] or 0
    if max(waiting, talking) < _MUCH:
        return ""
    if talking > waiting:
        return (
            "More workers would mostly wait for each other. Use a larger batch, or fewer workers with more GPUs each."
        )
    if speed["undivided"]:
        return f"More GPUs would not help, since {speed['undivided']}. Change that, or give each worker more cores."
    return (
        "More GPUs would only wait for input. Give each more cores, and use num_parallel_calls or PyDataset's workers."
    )
