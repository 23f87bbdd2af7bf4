"""What `source` ships."""

import io
import os
import random
import shutil
import tarfile

import pytest

from tfeks.config import ConfigError, limits, parse
from tfeks.config.source import pack


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def test_ignore_files_are_honoured_at_every_level(tmp_path):
    kept = ["a.py", "keep.log", "sub/b.py", "sub/top.txt", "other/c.tmp"]
    dropped = ["a.log", "top.txt", "sub/c.tmp", "data/x", "sub/data/y", "above.ckpt"]
    write(tmp_path, {".gitignore": "*.ckpt\n"})
    folder = write(tmp_path / "src", dict.fromkeys(kept + dropped, ""))
    write(
        folder, {".gitignore": "*.log\r\n/top.txt\r\n", ".tfeksignore": "data/\n!keep.log\n", "sub/.gitignore": "*.tmp"}
    )
    assert pack(folder, tmp_path).paths == set(kept)


def test_folder_that_the_project_ignores_is_shipped_when_named(tmp_path):
    write(tmp_path, {".gitignore": "src/\n", "src/a.py": ""})
    assert pack(tmp_path / "src", tmp_path).paths == {"a.py"}


def test_secrets_and_environments_never_ship_whatever_the_ignore_files_say(tmp_path):
    never = [".git/config", "sub/.env", ".env.local", "Pulumi.dev.yaml", "any/pyvenv.cfg", "any/lib/x.py", ".tfeks/x"]
    write(tmp_path, dict.fromkeys(["a.py", *never], "") | {".tfeksignore": "!.env\n!Pulumi.dev.yaml\n"})
    assert pack(tmp_path, tmp_path).paths == {"a.py"}


def test_digest_follows_content_and_the_executable_bit_only(tmp_path):
    one = write(tmp_path / "one", {"a.py": "x", "sub/b": b"\0\xff"})
    two = shutil.copytree(one, tmp_path / "two")
    os.utime(two / "a.py", (0, 0))
    (two / "a.py").chmod(0o600)
    write(two, {"__pycache__/a.pyc": "", ".DS_Store": ""})
    assert pack(one, None) == pack(two, None)
    digests = {pack(two, None).digest}
    for change in (
        lambda: (two / "a.py").chmod(0o700),
        lambda: (two / "sub/b").rename(two / "b"),
        lambda: write(two, {"b": "y"}),
    ):
        change()
        digests.add(pack(two, None).digest)
    assert len(digests) == 4


def test_symlink_within_the_folder_ships_as_a_relative_link(tmp_path):
    write(tmp_path, {"sub/a": "x"})
    (tmp_path / "link").symlink_to(tmp_path / "sub/a")
    with tarfile.open(fileobj=io.BytesIO(pack(tmp_path, None).archive)) as archive:
        assert archive.getmember("link").linkname == "sub/a"


@pytest.mark.parametrize("target", ["../outside", "../missing", ".."])
def test_symlink_that_leaves_the_folder_is_refused(tmp_path, target):
    write(tmp_path, {"outside": "x", "src/a.py": ""})
    (tmp_path / "src/link").symlink_to(target)
    with pytest.raises(ConfigError, match="symlink link leaves the folder"):
        pack(tmp_path / "src", None)


def test_source_past_the_limit_is_refused_with_its_largest_files(tmp_path):
    write(tmp_path, {"a.py": "", "weights.bin": random.Random(0).randbytes(limits.ARCHIVE_BYTES + 1)})
    with pytest.raises(ConfigError, match=r"8 MiB compressed. The largest files: weights.bin \(8.0 MiB\), a.py"):
        pack(tmp_path, None)
    os.truncate(tmp_path / "a.py", 2**36)
    with pytest.raises(ConfigError, match=r"before compression. The largest files: a.py"):
        pack(tmp_path, None)


def test_requirements_file_means_the_same_as_its_lines(tmp_path):
    write(tmp_path, {"needs.txt": "six".encode("utf-16")})
    with pytest.raises(ConfigError, match="is not UTF-8"):
        parse({"training": {"requirements": "needs.txt"}}, tmp_path, "us-west-2")
    write(tmp_path, {"needs.txt": "# why\r\nsix==1.16.0  # old\r\n\r\ntf-keras\r\n".encode("utf-8-sig")})
    config = parse({"training": {"requirements": "needs.txt"}}, tmp_path, "us-west-2")
    assert config.run.requirements == ("six==1.16.0", "tf-keras")
