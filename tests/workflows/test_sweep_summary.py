from pathlib import Path

from icuboost.workflows.prepare import UNUSED_ANCHOR_NOTE

SWEEP = "sweep model=linear_anchor dataset.patients=200 evaluation.max_folds=2 compute.cores=1 --json"


def test_a_note_names_its_settings_unless_it_holds_for_all(cli):
    notes = cli(f"{SWEEP} anchor=patient evaluation.hold_out=site,environment").json["notes"]
    assert UNUSED_ANCHOR_NOTE in notes
    [hospital_note] = [note for note in notes if "same hospital was seen" in note]
    assert hospital_note.startswith("evaluation.hold_out=environment: ")


def test_counts_remain_integers_beside_the_scores(cli):
    document = cli("sweep task=sao2 model=v4,x0 dataset.patients=12 model.n_estimators=3 --json").json
    table = (Path(document["artifacts"]) / "tables" / "side_by_side.csv").read_text(encoding="utf-8")
    assert "inputs,19,55" in table.replace('"', "").splitlines()
