import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from icuboost import progress
from icuboost.config.expand import parse_experiment
from icuboost.workflows.prepare import load_training_cohort


def test_a_workflow_sends_its_messages_to_the_listener_only(monkeypatch, capsys):
    events = []

    @contextmanager
    def report_progress(text):
        events.append(text)
        yield

    experiment = parse_experiment(["dataset=synthetic_multisite"])
    cohort = replace(experiment.dataset.load(experiment.load_concepts()), private_notes=("a cell",))
    experiment = replace(experiment, dataset=SimpleNamespace(load=lambda _: cohort))
    monkeypatch.setattr(progress, "_listener", None)
    load_training_cohort(experiment)
    progress.set_listener(
        SimpleNamespace(log_message=lambda text, _: events.append(text), report_progress=report_progress)
    )
    load_training_cohort(experiment)
    assert events == ["Loading synthetic_multisite", "a cell"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize("module", ["cli", "api", "testing"])
def test_each_entry_point_prints_messages(module):
    code = f"import icuboost.{module}, icuboost.progress; icuboost.progress.log_message('message')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("", "message\n")
