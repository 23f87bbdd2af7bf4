"""An ordinary Keras script in real pods of the default image."""

from tests.agent.keras_fit.example import assert_keras_example_resumed, write_interrupted_keras_example


def test_keras_script_on_two_workers_is_killed_resumes_and_its_file_is_fetched(deployment, tmp_path):
    write_interrupted_keras_example(deployment.source)
    del deployment.config["tfeks:training"]["image"]
    deployment.configure(strategy="keras", backoffLimit=0)
    run = deployment.apply()
    assert deployment.completes()
    assert_keras_example_resumed(run)
    fetched = deployment.tfeks("fetch", "--only", "outputs", "--output", str(tmp_path / "out"))
    assert fetched.returncode == 0, fetched.stderr
    assert [path.name for path in tmp_path.glob("out/**/*.keras")] == ["spirals.keras"]
