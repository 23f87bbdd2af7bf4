"""Runs the bundled example at a walking pace, up to the step that the file `last-step` names once it exists."""

import time

import example


class Hyperparameters(dict):
    def __getitem__(self, name):
        if name != "steps":
            return super().__getitem__(name)
        last = example.RUN_DIR / "last-step"
        return int(last.read_text()) if last.exists() else 10**9


def report(*arguments, original=example.report):
    original(*arguments)
    time.sleep(0.5)


example.HP, example.report = Hyperparameters(example.HP), report
example.main()
