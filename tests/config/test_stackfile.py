"""Finding and reading the stack file."""

import hashlib
import json

import pytest

from tfeks.config import ConfigError, limits, load

HEAD = "config:\n  aws:region: us-west-2\n  tfeks:training:\n"
LAUGHS = "".join(f"      l{n}: &l{n} [{', '.join([f'*l{n - 1}' if n else 'x'] * 9)}]\n" for n in range(30))


@pytest.fixture
def read(local):
    def write_and_load(text):
        (local.directory / "Pulumi.dev.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(local.directory, "dev")

    return write_and_load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "    name: a\n    name: b\n", r"line 5: training.name is a duplicate key"),
        (HEAD + "    name: a\n  training: {}\n", "duplicate key, with and without its prefix"),
        (HEAD + "\tname: a\n", "line 4: .* not tabs"),
        (HEAD + "    name:\N{NO-BREAK SPACE}a\n    wait: true\n", "no-break space"),
        (f"```yaml\n{HEAD}```\n", "Markdown fence"),
        (HEAD + "    name: a\n---\nconfig: {}\n", "second document"),
        (HEAD + "    name: !!python/object a\n", "has the tag"),
        (HEAD + "    name: &a [*a]\n", "no complete &a"),
        (HEAD + "    env: {1.50: a}\n", "Put it in quotes"),
        (HEAD + "    hyperparameters: {seed: 12345678901234567890}\n", "too large a whole number"),
        (HEAD + "    hyperparameters: {rate: .nan}\n", "hyperparameters.rate: is not a JSON number"),
        ("config:\n  aws:region: us-west-2\ntfeks:training: {}\n", "Indent it under `config:`"),
        ("config:\n  aws:region:us-west-2\n", "space after each colon"),
        ((HEAD + "    env: {A: é}\n").encode("cp1252"), "Save it as UTF-8"),
        (HEAD + "    hyperparameters:\n      rate: {secure: abc}\n", "hyperparameters.rate: is encrypted"),
        ("config:\n  aws:region: {secure: abc}\n", "^aws:region: is encrypted[^\n]*$"),
    ],
)
def test_unusable_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "#" * limits.FILE_BYTES, "larger than 256 KiB"),
        (HEAD + "    hyperparameters: " + "[" * 100_000, "nested more than 32"),
        (HEAD + "    hyperparameters:\n" + LAUGHS, "aliases expanded"),
        (HEAD + f"    hyperparameters: {{a: &a {'x' * 100_000}, b: [{'*a, ' * 5000}]}}\n", "aliases expanded"),
    ],
    ids=["size", "nesting", "aliased values", "aliased text"],
)
def test_file_past_a_limit_is_refused_before_it_is_expanded(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_encrypted_secret_is_known_by_name_and_a_plain_one_is_warned_of(read):
    config = read(HEAD + "    secretEnv: {HIDDEN: {secure: abc}, PLAIN: hunter2}\n")
    assert config.encrypted == {"HIDDEN"}
    assert [warning.path for warning in config.warnings] == ["training.secretEnv.PLAIN"]
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize("entry", ["env: {A: 1.10}", "hyperparameters: {a: 010}", "hyperparameters: {a: 2026-01-01}"])
def test_unquoted_value_that_pulumi_alters_is_warned_of(read, entry):
    (warning,) = read(f"{HEAD}    {entry}\n").warnings
    assert "Put it in quotes" in warning.message


def test_validate_gives_no_run_id_when_esc_may_add_values(local):
    (local.directory / "Pulumi.dev.yaml").write_text("environment: [team/aws]\n")
    done = local.tfeks("validate")
    assert (done.returncode, "digits-" in done.stdout) == (0, False)
    assert "cannot see values from Pulumi ESC" in done.stderr


@pytest.mark.parametrize("selection", [{"stack": "org/tfeks/prod"}, {"stacks": {"file://~": "dev", "s3://b": "prod"}}])
def test_selected_stack_is_the_default_also_from_a_subfolder(local, monkeypatch, selection):
    (local.directory / "Pulumi.prod.yaml").write_text(HEAD + "    name: selected\n")
    digest = hashlib.sha1(bytes(local.directory / "Pulumi.yaml")).hexdigest()
    workspaces = local.directory / "home/workspaces"
    workspaces.mkdir(parents=True)
    (workspaces / f"tfeks-{digest}-workspace.json").write_text(json.dumps(selection))
    monkeypatch.setenv("PULUMI_BACKEND_URL", "s3://b")
    monkeypatch.setenv("PULUMI_HOME", str(workspaces.parent))
    assert load(workspaces).training.name == "selected"
    assert load(workspaces, "dev").training.name == "digits"
    with pytest.raises(ConfigError, match=r"Pulumi.test.yaml: not found.*Pulumi.prod.yaml"):
        load(workspaces, "test")
