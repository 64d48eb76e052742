import json
import re
import shlex
import shutil
import signal
import sys
from base64 import b64decode
from contextlib import redirect_stdout
from html import unescape
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from icuboost.cli import main

SITES = ["MIMIC-III (CV)", "Zürich $x$", "<b>北京<script>document.title='run'</script>"]
SMALL_SITE = "Tinytown"


class ReportRunner:
    """Runs the CLI in a directory with a store, and a data file whose path must be redacted."""

    def __init__(self, directory):
        self.directory = directory
        self.data = directory / "dr smith" / "ward export.csv"
        self.data.parent.mkdir()
        rng, patient = np.random.default_rng(0), np.repeat(np.arange(93), 24)
        severity = rng.uniform(size=93)[patient] + 0.25 * rng.normal(size=len(patient))
        rows = {
            "patient_id": np.strings.add("secret-", patient.astype(str)),
            "site": np.where(patient < 90, np.array(SITES)[patient % 3], SMALL_SITE),
            "hour": np.tile(np.arange(24), 93),
            "age": np.where(patient < 2, 17, 50 + patient % 25),
            "sex": np.where(patient % 2, "female", "male"),
        }
        pd.DataFrame(rows | {"lact": np.exp(0.7 * severity), "map": 85 - 18 * severity}).to_csv(
            self.data, index=False
        )
        self.dataset = "dataset=table", f"dataset.path={self.data}", "compute.cores=1"

    def __call__(self, command, *arguments):
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(StringIO()) as stdout:
            patch.chdir(self.directory)
            patch.setattr(signal, "signal", lambda *_: None)
            patch.setattr(sys, "argv", ["icuboost", *shlex.split(command), *map(str, arguments), "--json"])
            with pytest.raises(SystemExit) as exit_info:
                main()
        return json.loads(stdout.getvalue()) if exit_info.value.code == 0 else exit_info.value.code

    def write_page(self, run, *options):
        return ParsedPage(self("report", run["run_id"], *options)["report"])


class ParsedPage:
    def __init__(self, path):
        self.path = path
        with open(path, encoding="utf-8") as file:  # noqa: PTH123
            self.html = file.read()
        self.headings = [unescape(text) for text in re.findall(r"<h[2-5]>(.*?)</h", self.html)]
        body = re.sub(r"<[^>]*>", " ", self.html.partition("<body>")[2])
        self.text = " ".join(unescape(body).split())
        encoded_figures = re.findall(r'data:image/svg\+xml;base64,([^"]*)', self.html)
        self.figures = [b64decode(encoded).decode() for encoded in encoded_figures]
        self.all_text = self.text + unescape("".join(self.figures))


@pytest.fixture(scope="session")
def reports(tmp_path_factory, empty_store):
    directory = tmp_path_factory.mktemp("reports")
    (directory / "mlruns").mkdir()
    shutil.copy(empty_store, directory / "mlruns")
    return ReportRunner(directory)


@pytest.fixture(scope="session")
def sweep(reports):
    return reports(
        "sweep gamma=1,4 task=circulatory_failure task.rule=no_drugs model=linear_anchor", *reports.dataset
    )


@pytest.fixture(scope="session")
def sweep_page(reports, sweep):
    return reports.write_page(sweep)
