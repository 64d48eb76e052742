from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.config import schema
from icuboost.config.expand import parse_experiment, parse_sweep
from icuboost.errors import InputError
from icuboost.tracking.config_file import format_config

TABLE = ["dataset=table", "dataset.path=icu.csv"]
TEXTS = [r"\\server\share\icu.csv", r"C:\new\icu.csv", "2024_01", "2024.10", "007", "1e3", "+5", "-0", "TRUE"]
TEXTS += ["NaN", "inf", "1.", ".50", "Zürich", "a b", "50%", "so…", r"\\server\c$\dir\\"]


@pytest.mark.parametrize("text", TEXTS)
def test_a_text_setting_stays_as_typed(text):
    experiment = parse_experiment(
        ["dataset=table", f"dataset.path={text}", f"dataset.sheet={text}", f"tracking.experiment={text}"]
    )
    assert [experiment.dataset.path, experiment.dataset.sheet, experiment.tracking.experiment] == [text] * 3


@pytest.mark.parametrize("text", TEXTS[:-1])
def test_text_in_a_list_or_a_sweep_stays_as_typed(text):
    assert parse_experiment([*TABLE, f"dataset.missing=[{text}, 'x,y',{text}]"]).dataset.missing == [
        text,
        "x,y",
        text,
    ]
    assert parse_experiment([*TABLE, f"dataset.missing={text}"]).dataset.missing == [text]
    if text != "Zürich":  # Hydra's sweeps take it in quotes only
        experiments = parse_sweep([*TABLE, f"dataset.sheet={text},other"])
        assert [experiment.dataset.sheet for experiment in experiments] == [text, "other"]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("dataset.sheet=2024.1,2024.10", ["2024.1", "2024.10"]),
        ("dataset.missing=[1.1],[1.10]", ['["1.1"]', '["1.10"]']),
        ("dataset.missing=1.1,1.10", ["1.1", "1.10"]),
        ("model.learning_rate=1e-2,0.10", ["0.01", "0.1"]),
    ],
)
def test_a_sweep_names_text_as_typed_and_numbers_by_value(argument, expected):
    experiments = parse_sweep([*TABLE, argument])
    assert [experiment.overrides[0].partition("=")[2] for experiment in experiments] == expected


@pytest.mark.parametrize("argument", ["gamma=1,1.0", "gamma=2,2", "dataset.sheet=1.10,1.10"])
def test_a_sweep_refuses_a_repeated_value(argument):
    with pytest.raises(InputError, match="repeats a value"):
        parse_sweep([*TABLE, argument])


def test_text_in_a_mapping_stays_as_typed():
    experiment = parse_experiment(
        [*TABLE, "dataset.columns.lact=2024.10", "concepts.lact={meaning:1.50,high:30.0}"]
    )
    assert experiment.dataset.columns == {"lact": "2024.10"}
    assert experiment.config["concepts"] == {"lact": {"meaning": "1.50", "high": 30}}
    assert parse_experiment([*TABLE, "dataset.columns={lact:1_0,hr:[01,b]}"]).dataset.columns == {
        "lact": "1_0",
        "hr": ["01", "b"],
    }


def test_other_settings_keep_hydras_grammar(monkeypatch):
    monkeypatch.setenv("DATA", "/data")
    experiment = parse_experiment(
        [
            *("dataset=table", r"dataset.path=${oc.env:DATA}/a\,b.csv", "dataset.sheet=null"),
            *("model.n_estimators=1_000", "model.grower=lightgbm", "model.lightgbm_params.path_smooth=1e-3"),
            *(
                "concepts.lact.high=3e1",
                "cohort.first_stay=TRUE",
                "evaluation=regime",
                "evaluation.patients=[1_00,200]",
            ),
        ]
    )
    assert (experiment.dataset.path, experiment.dataset.sheet) == ("/data/a,b.csv", None)
    assert (experiment.model.n_estimators, experiment.model.lightgbm_params) == (1000, {"path_smooth": 0.001})
    assert experiment.config["concepts"] == {"lact": {"high": 30}}
    assert (experiment.filters.first_stay, experiment.evaluation.patients) == (True, [100, 200])


@pytest.mark.parametrize("name", ["ICU, March.csv", "icu [2024].csv", "{icu}.csv", "a,b", "${x}.csv"])
def test_an_existing_path_needs_no_inner_quotes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    assert parse_experiment(["dataset=table", f"dataset.path={name}"]).dataset.path == name
    assert parse_sweep(["dataset=table", f"dataset.path={name}"])[0].dataset.path == name


def test_the_error_for_text_with_a_comma_suggests_inner_quotes():
    with pytest.raises(InputError, match="inner quotes"):
        parse_experiment([*TABLE, "dataset.sheet=Labs, March"])


def test_an_escaped_interpolation_is_text_in_the_run_and_in_its_stored_config(tmp_path):
    experiment = parse_experiment(
        [*TABLE, "task=outcome", r"task.label='Tod \${x}'", "dataset.missing=['???']"]
    )
    assert (experiment.task.label, experiment.dataset.task_label) == ("Tod ${x}", "Tod ${x}")
    assert experiment.dataset.missing == ["???"]
    (tmp_path / "config.yaml").write_text(format_config(experiment.config), encoding="utf-8")
    assert parse_experiment([], tmp_path / "config.yaml").config == experiment.config


@pytest.mark.parametrize("text", ["'Tod ${x}'", "'Tod ${'"])
def test_the_error_for_an_unescaped_interpolation_shows_the_escape(text):
    with pytest.raises(InputError, match=r"write `\\\$\{`"):
        parse_experiment(["task=outcome", f"task.label={text}"])


@dataclass
class Texts:
    items: list[str]


@given(st.lists(st.lists(st.sampled_from(["\\", "${", "$", "}", "???", "x", "'"])).map("".join)))
def test_any_resolved_text_passes_the_schema_unchanged(items):
    assert schema.build_settings(Texts, {"items": items}, "", "test").items == items
