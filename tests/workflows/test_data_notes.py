"""Every command that reads data says what `check` would flag about the concepts in use."""

import numpy as np
import pandas as pd
import pytest

DATA = "dataset=table dataset.path=icu.csv"
TASK = "task=lactate task.inputs=[lact,fio2]"


def write_measurements(path, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"stay_id": np.repeat(np.arange(40), 8), "hour": np.tile(np.arange(8), 40)})
    frame = frame.assign(lact=rng.uniform(1, 4, len(frame)).round(2), fio2=40.0, note="x")
    frame.loc[[3, 50], "fio2"] = 0.5
    frame.loc[70, "lact"] = 0
    frame.loc[90, "hour"] = -9000
    frame.to_csv(path, index=False)


@pytest.mark.parametrize("command", ["features", "run", "predict", "adapt"])
def test_conversions_and_drops_are_counted(command, cli):
    write_measurements("icu.csv", seed=0)
    run = f"run {DATA} {TASK} model=linear_anchor evaluation=grouped_cv evaluation.folds=2"
    if command in ("predict", "adapt"):
        assert cli(run).code == cli("export latest --out model.icuboost").code == 0
        write_measurements("icu.csv", seed=1)
    commands = {
        "features": f"features {DATA} {TASK} --out table.csv",
        "run": run,
        "predict": f"predict model.icuboost {DATA} --out table.csv",
        "adapt": f"adapt model.icuboost {DATA}",
    }
    notes = "\n".join(cli(f"{commands[command]} --json").json["notes"])
    assert "Cleaned fio2: 2 converted" in notes
    assert "Cleaned lact: 1 dropped" in notes
    assert "Left out: 2 measurements" in notes
