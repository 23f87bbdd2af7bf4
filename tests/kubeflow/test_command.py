"""`tfeks import` as a user runs it, and what the imported run's tasks are given."""

import json

import pytest
import yaml

from tests.kubeflow.jobs import env, job, role, run_imported, translate
from tests.support import AWKWARD

REPORT = [
    "python",
    "-c",
    "import json, os, sys, time; e = os.environ; folder = e['TFEKS_RUN_DIR']\n"
    "open(f\"{folder}/seen.{e['TFEKS_ROLE']}-{e['TFEKS_INDEX']}\", 'w').write(json.dumps([sys.argv[1:], dict(e)]))\n"
    "while sum(name.startswith('seen.') for name in os.listdir(folder)) < 2: time.sleep(0.05)",
]
TYPED = """\
kind: Secret
stringData: {password: s3cr3t-value}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: birds}
spec:
  tfReplicaSpecs:
    Chief: &role
      template:
        spec:
          containers:
            - name: tensorflow
              image: trainer:7
              command: [python, train.py, --rate, 1e-3, --shard, 010, --day, 2024-01-31, --who, Zoë]
    Worker:
      <<: *role
      replicas: 2
"""
SECRET = "Zq7/x9+Lm2pQ"


def seen(run, task):
    return json.loads((run / f"seen.{task}").read_text())


def test_the_output_is_a_run_file_that_the_stacks_own_run_does_not_change(local):
    own = {"requirements": ["six"], "setup": "true", "hyperparameterFlags": True, "sweep": {"rate": [1, 2]}}
    local.configure("", **own, worker={"command": ["other"]}, evaluator={"replicas": 1})
    (local.directory / "job.yaml").write_text(TYPED)
    done = local.in_process("import", "job.yaml")
    assert (done.returncode, "# object 1 (Secret)\n" in done.stdout, "1 note" in done.stderr) == (0, True, True)
    (local.directory / "run.yaml").write_text(done.stdout)
    with_own_run = local.in_process("validate", "run.yaml", "--json")
    local.configure(source=None)
    alone = local.in_process("validate", "run.yaml", "--json")
    assert json.loads(with_own_run.stdout)["runs"] == json.loads(alone.stdout)["runs"]
    assert yaml.safe_load(done.stdout)["command"][3::2] == ["1e-3", "010", "2024-01-31", "Zoë"]
    assert "s3cr3t" not in done.stdout


@pytest.mark.parametrize(
    "content",
    [
        TYPED.replace("\n", "\r\n").encode("utf-8-sig"),
        TYPED.encode("utf-16"),
        f"---\n# a comment\n{TYPED}---\n".encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_run(local, content):
    (local.directory / "clean.yaml").write_text(TYPED)
    (local.directory / "saved.yaml").write_bytes(content)
    assert local.in_process("import", "saved.yaml").stdout == local.in_process("import", "clean.yaml").stdout != ""


def test_kubectls_list_is_read(tmp_path):
    listed = {"kind": "List", "items": [job() | {"status": {"startTime": "then"}}]}
    keys, notes = translate(tmp_path, listed)
    assert (keys, list(notes)) == (translate(tmp_path, job())[0], ["status"])


def test_a_job_that_relies_on_its_entrypoint_prints_no_run_file(local):
    (local.directory / "job.yaml").write_text(json.dumps(job(Worker=role(command=None))))
    done = local.in_process("import", "job.yaml")
    assert (done.returncode, done.stdout, "--command" in done.stderr) == (2, "", True)


def test_a_key_cannot_break_out_of_its_comment(local):
    (local.directory / "job.yaml").write_text(json.dumps(job(spec={"x\nsetup: evil\u2028notify: evil": 1})))
    keys = yaml.safe_load(local.in_process("import", "job.yaml").stdout)
    assert (keys["setup"], "notify" in keys) == (None, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "lead", "other", "tasks"),
    [
        ("PyTorchJob", "Master", "Worker", ["worker-0", "worker-1"]),
        ("TFJob", "Chief", "Worker", ["worker-0", "worker-1"]),
        ("TFJob", "Worker", "PS", ["worker-0", "ps-0"]),
        ("TFJob", "Worker", "Evaluator", ["worker-0", "evaluator-0"]),
    ],
)
def test_each_role_keeps_its_own_arguments_and_variables(local, kind, lead, other, tasks):
    texts = [text.replace("$", "$$") for text in AWKWARD]
    roles = {
        lead: role(command=REPORT, args=["$(WHO)", *texts], env=env(WHO="first", ONLY="1", ALL="a b")),
        other: role(command=REPORT, args=["$(WHO)", "$(UNSET)"], env=env(ALL="a b", WHO="$(ALL)'s second")),
    }
    run = run_imported(local, job(kind, **roles))
    (first_words, first), (second_words, second) = (seen(run, task) for task in tasks)
    assert (first_words, second_words) == (["first", *AWKWARD], ["a b's second", "$(UNSET)"])
    assert [(each["WHO"], each.get("ONLY"), each["ALL"]) for each in (first, second)] == [
        ("first", "1", "a b"),
        ("a b's second", None, "a b"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("in_stack", [True, False])
def test_secrets_and_ranks_are_filled_in_where_the_manifest_had_them(local, in_stack):
    value = "it's $(a) `new` one"
    local.configure(secretEnv={"DB_PASSWORD": value} if in_stack else {})
    local.env |= {} if in_stack else {"DB_PASSWORD": value}
    arguments = [f"--login={SECRET}", "user:$(DB_PASSWORD)", "--rank=$(RANK)"]
    run = run_imported(
        local, job("PyTorchJob", Worker=role(2, command=REPORT, args=arguments, env=env(DB_PASSWORD=SECRET)))
    )
    assert seen(run, "worker-1")[0] == [f"--login={value}", f"user:{value}", "--rank=1"]


@pytest.mark.parametrize(
    "worker",
    [
        *({"env": env(**{name: SECRET})} for name in ("WANDB_API_KEY", "HF_TOKEN", "PGPASSWORD", "dbPassword")),
        {"env": env(AWS_SECRET_ACCESS_KEY=f"/{SECRET}")},
        {"env": env(**{"db.password": SECRET})},
        {"env": env(DATABASE="postgres://ada:Zq7x9@Lm2pQ@db/birds")},
        {"env": env(OPTIONS=json.dumps({"client_secret": SECRET}))},
        {"env": env(LOGIN="hf_" + "Lm2pQ" * 6)},
        {"env": env(API_TOKEN=SECRET, URL="https://example.com/?t=$(API_TOKEN)")},
        {"env": env(API_TOKEN=SECRET, URL=f"$(API_TOKEN) https://example.com/?a=b&access_token={SECRET}2")},
        {"args": ["--api-key", SECRET]},
        {"args": [f"--password={SECRET} and Lm2pQ"]},
        {"args": [f"logger.wandb.api_key={SECRET}"]},
        {"command": ["sh", "-c", f"export HF_TOKEN='{SECRET}'; python train.py"]},
        {"command": ["sh", "-c", f"login --token {SECRET} && python train.py"]},
        {"command": ["sh", "-c", f'curl -H "Authorization: Bearer {SECRET}" x && python train.py']},
        {"pod": {"initContainers": [{"name": "get", "image": "get:1", "env": env(GIT_TOKEN=SECRET)}]}},
        {"pod": {"initContainers": [{"name": "get", "image": "get:1", "args": ["--password", SECRET]}]}},
        {"pod": {"volumes": [{"name": "v", "csi": {"driver": "d", "volumeAttributes": {"accessKey": SECRET}}}]}},
        {"metadata": {"annotations": {"example.com/api-token": SECRET}}},
        {"lifecycle": {"postStart": {"exec": {"command": ["login", SECRET]}}}},
    ],
)
def test_a_secret_is_never_written_and_its_absence_is_noted(tmp_path, worker):
    manifest = job(Worker=role(2, **worker))
    keys, notes = translate(tmp_path, manifest)
    assert "Lm2pQ" not in f"{keys} {notes}"
    assert "\\x00" not in str(keys)
    assert notes
    assert all(f"secretEnv.{name}, below" in notes for name in keys.get("secretEnv", ()))


def test_mpiruns_variables_can_be_secrets(tmp_path):
    launcher = role(command=["mpirun", "-x", f"HF_TOKEN={SECRET}", "./solve"])
    keys, notes = translate(tmp_path, job("MPIJob", Launcher=launcher, Worker=role(2, command=None)))
    assert (keys["secretEnv"], keys["command"], SECRET in f"{keys} {notes}") == ({"HF_TOKEN": ""}, ["./solve"], False)


@pytest.mark.parametrize("written", ["!Lm2pQ", "*Lm2pQ"])
def test_an_error_does_not_quote_a_secret(local, written):
    (local.directory / "job.yaml").write_text(TYPED.replace("s3cr3t-value", f"{written} "))
    done = local.in_process("import", "job.yaml")
    assert (done.returncode, "line 2" in done.stderr, "Lm2pQ" in done.stderr) == (2, True, False)


def test_what_only_sounds_like_a_secret_stays(tmp_path):
    variables = {"TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "512", "APP_CREDENTIALS": "/etc/keys/app.json"}
    arguments = ["--pad_token=<pad>", "--use_auth_token", "--tokenizer", "bert", "--token-file", "a.txt"]
    keys, notes = translate(tmp_path, job(Worker=role(2, args=arguments, env=env(**variables))))
    assert (keys["env"], keys["command"][2:], notes) == (variables, arguments, {})
