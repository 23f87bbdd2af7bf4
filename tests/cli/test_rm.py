import pytest
from typer.testing import CliRunner

from tests.backends.support import store_run
from tfeks.backends.local import lock
from tfeks.cli import rm
from tfeks.cli.main import application
from tfeks.errors import Failure, UsageError


def test_rm_asks_with_the_whole_id_and_deletes_only_that_run(tmp_path, monkeypatch):
    def tfeks(*arguments, typed=None):
        arguments = [*arguments, "--local", "--data", str(data)]
        return CliRunner().invoke(application(("rm",)), arguments, input=typed, catch_exceptions=False).output

    data = tmp_path
    run, other = store_run(data, "a-1", {"model/weights": "w"}, owner="ana"), store_run(data, "b-1")
    with lock.claim(data, "a-1"), lock.claim(data, "b-1"):
        (run / "model").chmod(0o555)
    with pytest.raises(UsageError, match="--yes to delete a-1"):
        tfeks("rm", "a")
    monkeypatch.setattr(rm, "_can_ask", lambda: True)
    with pytest.raises(Failure, match="nothing was deleted"):
        tfeks("rm", "a", typed="\n")
    assert (run / "model/weights").exists()
    assert "Delete a-1 (succeeded, owned by ana)" in tfeks("rm", "a", typed="y\n")
    assert sorted(data.glob("*/*")) == [data / ".tfeks/b-1", other]
    assert tfeks("rm", "b", "--yes") == "Deleted b-1.\n"
