"""Shows a task the files of the run's other tasks, as if all worked in one folder, while its own writes stay its own.

A name that the task's folder lacks becomes a link to another task's file, just before Python looks at it. Writing the
name replaces the link. Folders come only from the lead, so one that the lead has deleted does not come back.
Run as a script, this makes all the links at once.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_OWN = os.environ["TFEKS_WORK_DIR"]
_ALL = os.path.dirname(_OWN)
_TASKS = os.environ["TFEKS_SHARES_WITH"].split(",")  # the lead first, and "." for this one
_OTHERS = [f"{_ALL}/{task}" for task in _TASKS if task != "."]
_LEAD = None if _TASKS[0] == "." else _OTHERS[0]
_SHIPPED_NS, _, _STAGE = os.environ["TFEKS_SHIPPED"].partition(":")
_MIRRORED = stat.S_ISVTX  # marks a folder that is here because the lead has it
_open, _listdir, _mkdir, _unlink = open, os.listdir, os.mkdir, os.unlink


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _is_borrowed(path: str, status: os.stat_result | None) -> bool:
    return bool(status and stat.S_ISLNK(status.st_mode) and os.readlink(path).startswith(f"{_ALL}/"))


def _is_shipped(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_mtime_ns == int(_SHIPPED_NS)


def _before_reading(name: str, others: list[str] = _OTHERS) -> None:
    path = _OWN + name
    if mine := _lstat(path):
        theirs = _LEAD and _is_shipped(mine) and _lstat(_LEAD + name)
        if theirs and not _is_shipped(theirs):  # the lead has changed a file of the source
            os.symlink(f"{_LEAD}{name}", partial := f"{_OWN}.{os.urandom(4).hex()}")
            os.replace(partial, path)
        return
    _before_reading(os.path.dirname(name).rstrip("/"))
    for other in others if _lstat(os.path.dirname(path)) else ():
        theirs = _lstat(other + name)
        if theirs and stat.S_ISDIR(theirs.st_mode):
            if other == _LEAD:
                with suppress(FileExistsError):  # a data loader's processes all look at once
                    _mkdir(path)
                    os.chmod(path, os.lstat(path).st_mode | _MIRRORED)
                return
        elif theirs and not _is_shipped(theirs) and not _is_borrowed(other + name, theirs):
            return os.symlink(other + name, path)


def _names(folder: str) -> set[str]:
    with suppress(OSError):
        return set(_listdir(folder)) - {"__pycache__"}
    return set()


def _before_listing(name: str) -> None:
    _before_reading(name)
    if os.path.realpath(_OWN + name) != _OWN + name:  # through a link, as to a dataset
        return
    theirs = {other: _names(other + name) for other in _OTHERS}
    for child in _names(_OWN + name) - theirs.get(_LEAD or "", set()):
        with suppress(OSError):
            _drop_if_deleted(f"{name}/{child}")
    for child in set().union(*theirs.values()) - _names(_OWN + name):
        with suppress(OSError):
            _before_reading(f"{name}/{child}", [other for other, names in theirs.items() if child in names])


def _drop_if_deleted(name: str) -> None:
    mine = os.lstat(_OWN + name)
    if _is_borrowed(_OWN + name, mine) and not _lstat(os.readlink(_OWN + name)):
        _unlink(_OWN + name)
    elif stat.S_ISDIR(mine.st_mode) and mine.st_mode & _MIRRORED:
        for child in _names(_OWN + name):
            with suppress(OSError):
                _drop_if_deleted(f"{name}/{child}")
        os.rmdir(_OWN + name)


def _before_writing(name: str) -> None:
    _before_reading(os.path.dirname(name).rstrip("/"))
    mine = _lstat(_OWN + name)
    if _is_borrowed(_OWN + name, mine):
        _unlink(_OWN + name)
        if _lstat(shipped := _STAGE + name[len("/home") :]):  # it may be about to append
            with _open(shipped, "rb") as source, _open(_OWN + name, "wb") as target:
                target.write(source.read())


def _before_making_folder(name: str) -> None:
    _before_reading(os.path.dirname(name).rstrip("/"))
    if os.lstat(_OWN + name).st_mode & _MIRRORED:
        os.rmdir(_OWN + name)


def _do(action: Callable[[str], None], path: Any) -> None:
    """Whatever goes wrong here, the script's own call then gives the right error."""
    with suppress(OSError, TypeError, ValueError):
        full = os.path.abspath(os.fsdecode(path))
        if f"{full}/".startswith(f"{_OWN}/home/"):
            action(full[len(_OWN) :])


def _on_open(file: Any = None, mode: Any = "r", *_: Any, **__: Any) -> None:
    _do(_before_reading if "r" in str(mode) else _before_writing, file)


def _on_os_open(path: Any = None, flags: int = 0, *_: Any, dir_fd: Any = None, **__: Any) -> None:
    if dir_fd is None:
        _do(_before_writing if flags & (os.O_CREAT | os.O_TRUNC) else _before_reading, path)


def _on_path(action: Callable[[str], None]) -> Callable[..., None]:
    def before(path: Any = ".", *_: Any, dir_fd: Any = None, **__: Any) -> None:
        if dir_fd is None:
            _do(action, path)

    return before


def _on_rename(src: Any = None, dst: Any = None, **options: Any) -> None:
    if not any(options.values()):
        _do(lambda name: _before_reading(os.path.dirname(name).rstrip("/")), dst)


def _on_unlink(path: Any = None, *, dir_fd: Any = None) -> None:
    """When the lead deletes another task's file, as after merging it, the file must not show again."""
    with suppress(OSError, TypeError, ValueError):
        if (target := os.fsdecode(os.readlink(path, dir_fd=dir_fd))).startswith(tuple(f"{each}/" for each in _OTHERS)):
            _unlink(target)


class _Preceded:
    """Not a function, since classes keep these as attributes and a function would become a method there."""

    def __init__(self, plain: Any, before: Callable[..., None]) -> None:
        functools.update_wrapper(self, plain)
        self._plain, self._before = plain, before

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self._before(*arguments, **options)
        return self._plain(*arguments, **options)

    def __reduce__(self) -> Any:
        return getattr, (_Module("io" if self._plain.__module__ in ("io", "_io") else "os"), self._plain.__name__)


class _Module(str):
    def __reduce__(self) -> Any:
        return __import__, (str(self),)


def install() -> None:
    import tfeks_imports

    reading, listing = _on_path(_before_reading), _on_path(_before_listing)
    before = dict.fromkeys(("stat", "access", "chdir"), reading) | dict.fromkeys(("listdir", "scandir"), listing)
    before |= {
        "open": _on_os_open,
        "mkdir": _on_path(_before_making_folder),
        "rename": _on_rename,
        "replace": _on_rename,
    }
    before |= {} if _LEAD else {"unlink": _on_unlink, "remove": _on_unlink}
    for name, first in before.items():
        setattr(os, name, wrapped := _Preceded(plain := getattr(os, name), first))
        for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if plain in supported:
                supported.add(wrapped)
    builtins.open = io.open = _Preceded(io.open, _on_open)
    tfeks_imports.after("torch.serialization", _precede_torch_save)


def _precede_torch_save(module: Any) -> None:
    """It opens its file in C++."""
    plain = module.save

    @functools.wraps(plain)
    def save(obj: Any, f: Any, *arguments: Any, **options: Any) -> Any:
        _do(_before_writing, f)
        return plain(obj, f, *arguments, **options)

    module.save = save


if __name__ == "__main__":
    folders = ["/home"]
    while folders:
        _before_listing(folder := folders.pop())
        for entry in list(os.scandir(_OWN + folder)):
            if entry.is_dir(follow_symlinks=False):
                folders.append(f"{folder}/{entry.name}")
            elif _LEAD and not entry.is_symlink():
                _before_reading(f"{folder}/{entry.name}")
