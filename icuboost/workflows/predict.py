"""Predictions of a model file for a dataset, which needs no labels."""

from collections.abc import Callable, Collection
from pathlib import Path

from icuboost.bundle.contents import Bundle
from icuboost.bundle.file import read_bundle
from icuboost.bundle.prediction import Predictions, predict_cohort
from icuboost.errors import format_count
from icuboost.progress import report_progress
from icuboost.report.spreadsheet import write_frame
from icuboost.results import Findings
from icuboost.workflows.experiment import Experiment
from icuboost.workflows.model_files import require_replaceable_table, select_sites
from icuboost.workflows.prepare import SYNTHETIC_DATA_WARNING, load_dataset


def write_predictions(
    file: Path,
    create_experiment: Callable[[Bundle], Experiment],
    out: Path,
    sites: Collection[str],
    units_checked: Collection[str],
) -> Findings:
    bundle = read_bundle(file)
    require_replaceable_table(out, "stay_id,hour,prediction", file)
    predictions = compute_predictions(bundle, create_experiment(bundle), sites, units_checked)
    frame, stay_count = predictions.frame, predictions.frame["stay_id"].nunique()
    with report_progress(f"Writing {out}"):
        write_frame(frame, out)
    description = f"the probability of {bundle.target.name}" if bundle.target.binary else bundle.target.name
    value_note = "; value is the same without the logarithm" * ("value" in frame)
    counts = f"{format_count(len(frame), 'prediction')} for {format_count(stay_count, 'stay')}"
    return Findings(
        metrics={"rows": len(frame), "stays": stay_count},
        notes=[
            f"The model: {bundle.describe_model()}.",
            *predictions.notes,
            f"prediction is {description}{value_note}.",
        ],
        conclusions=[f"Wrote {counts} to {out}"],
    )


def compute_predictions(
    bundle: Bundle, experiment: Experiment, sites: Collection[str], units_checked: Collection[str]
) -> Predictions:
    gamma = bundle.resolve_gamma(experiment.config["gamma"])
    cohort = select_sites(load_dataset(experiment, bundle.recipe), sites)
    with report_progress("Predicting"):
        predictions = predict_cohort(bundle, cohort, gamma, units_checked)
    return Predictions(predictions.frame, [*[SYNTHETIC_DATA_WARNING] * cohort.synthetic, *predictions.notes])
