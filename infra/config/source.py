"""The `source` folder as one archive, and a digest of its content that is the same on every machine."""

import gzip
import hashlib
import io
import os
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from . import limits
from .problems import ConfigError, refuse

KEY = "training.source"
_IGNORE_FILES = (".gitignore", ".tfeksignore")
_NEVER = GitIgnoreSpec.from_lines(
    [
        *(".git", ".env", ".env.*", "Pulumi.y*ml", "Pulumi.*.y*ml", "Pulumi.*.json", ".pulumi/", ".tfeks/"),
        *("__pycache__/", ".DS_Store", *_IGNORE_FILES),  # these would change the run id, but not the result
    ]
)
_Rules = list[tuple[Path, GitIgnoreSpec]]


@dataclass(frozen=True)
class Code:
    digest: str
    paths: frozenset[str] = field(repr=False)
    archive: bytes = field(repr=False)  # tar.gz


def example(name: str) -> Path:
    """A bundled example: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "examples" / name
    return installed if installed.is_dir() else package.parent / "examples" / name


def pack(folder: Path, project: Path | None) -> Code:
    """Archives `folder`. With a `project`, the ignore files between the two count as well."""
    folder = folder.resolve()
    try:
        files = sorted(_walk_bounded(folder, _inherited(folder, project) if project else []))
        if not files:
            raise refuse(KEY, f"{folder} has no file that is not ignored. Check .gitignore and .tfeksignore.")
        return _archive(folder, files)
    except OSError as error:
        raise refuse(KEY, f"cannot read {error.filename}: {error.strerror}.") from None


def _rules_in(directory: Path) -> _Rules:
    rules = []
    for path in (directory / name for name in _IGNORE_FILES):
        if path.is_file():
            try:
                lines = path.read_text(encoding="utf-8-sig").splitlines()
                rules.append((directory, GitIgnoreSpec.from_lines(lines)))
            except ValueError as error:
                raise refuse(KEY, f"cannot use {path}: {error}") from None
    return rules


def _inherited(folder: Path, project: Path) -> _Rules:
    top = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), project.resolve())
    parents = [path for path in reversed(folder.parents) if path.is_relative_to(top)]
    # A rule against the folder itself is overruled by the user's naming that folder.
    return [rule for path in parents for rule in _rules_in(path) if not _ignored(folder, True, [rule])]


def _ignored(path: Path, is_directory: bool, rules: _Rules) -> bool:
    for base, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * is_directory).include
        if verdict is not None:
            return verdict
    return False


def _walk(directory: Path, rules: _Rules) -> Iterator[Path]:
    rules = rules + _rules_in(directory)
    for path in directory.iterdir():
        is_directory = path.is_dir() and not path.is_symlink()
        if _NEVER.match_file(path.name + "/" * is_directory) or _ignored(path, is_directory, rules):
            continue
        if (path / "pyvenv.cfg").exists() or (path / "conda-meta").is_dir():
            continue
        if is_directory:
            yield from _walk(path, rules)
        elif path.is_symlink() or path.is_file():
            yield path


def _walk_bounded(folder: Path, rules: _Rules) -> Iterator[str]:
    for count, path in enumerate(_walk(folder, rules)):
        name = path.relative_to(folder).as_posix()
        if count == limits.SOURCE_FILES:
            raise refuse(KEY, f"more than {count} files, such as {name}. List data folders in .tfeksignore.")
        yield name


def _archive(folder: Path, files: list[str]) -> Code:
    sizes = {name: (folder / name).lstat().st_size for name in files}
    if sum(sizes.values()) > limits.SOURCE_BYTES:
        raise _too_large(f"{limits.SOURCE_BYTES >> 20} MiB before compression", sizes)
    digest, output = hashlib.sha256(), _Bounded(sizes)
    with (
        gzip.GzipFile(fileobj=output, mode="wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for name in files:
            path, entry = folder / name, tarfile.TarInfo(name)
            if path.is_symlink():
                entry.type, entry.linkname = tarfile.SYMTYPE, _link_target(folder, name)
                archive.addfile(entry)
                digest.update(os.fsencode(f"link {name}\0{entry.linkname}\0"))
                continue
            entry.size, entry.mode = sizes[name], 0o755 if path.stat().st_mode & 0o100 else 0o644
            digest.update(os.fsencode(f"{entry.mode:o} {name}\0{entry.size}\0"))
            with path.open("rb") as file:
                archive.addfile(entry, file)
                file.seek(0)
                while block := file.read(1 << 20):
                    digest.update(block)
    return Code(digest.hexdigest(), frozenset(files), output.getvalue())


def _link_target(folder: Path, name: str) -> str:
    link = folder / name
    target = Path(os.path.realpath(link))
    if not target.is_relative_to(folder):
        raise refuse(KEY, f"the symlink {name} leaves the folder, for {target}. Copy the file in, or ignore the link.")
    return os.path.relpath(target, link.parent)


class _Bounded(io.BytesIO):
    """Stops the compression as soon as the archive is too large."""

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__()
        self._sizes = sizes

    def write(self, data: Any) -> int:
        written = super().write(data)
        if self.tell() > limits.ARCHIVE_BYTES:
            raise _too_large(f"{limits.ARCHIVE_BYTES >> 20} MiB compressed", self._sizes)
        return written


def _too_large(limit: str, sizes: dict[str, int]) -> ConfigError:
    largest = sorted(sizes, key=lambda name: -sizes[name])[:5]
    listing = ", ".join(f"{name} ({sizes[name] / 2**20:.1f} MiB)" for name in largest)
    return refuse(
        KEY,
        f"more than {limit}. The largest files: {listing}. "
        "List them in .tfeksignore, and send data with `tfeks upload`.",
    )
