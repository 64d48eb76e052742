"""The Methods section and the reproduction instructions, generated from the runs' configs."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from icuboost.errors import format_list
from icuboost.metrics.bootstrap import RESAMPLE_COUNT
from icuboost.metrics.definitions import METRICS
from icuboost.report.page.blocks import Block, CodeBlock, Paragraph, Section
from icuboost.report.page.path_redaction import PRIVATE_PLACEHOLDER
from icuboost.results import Record

type PluginSummaries = Mapping[str, Mapping[str, str]]  # of each plugin, by kind and name

_ANCHOR_PAPER = "Domain Generalization and Adaptation in Intensive Care with Anchor Regression"
_SENSOR_PAPER = (
    "A Patient-Anchored, Physics-Informed Gradient-Boosting Virtual Sensor for Arterial Oxygen Saturation "
    "Across a Nine-Hour Blood-Gas Gap"
)
_PAPERS = dict.fromkeys(("anchor_boosting", "linear_anchor"), _ANCHOR_PAPER) | dict.fromkeys(
    ("x0", "xp", "v4", "v5"), _SENSOR_PAPER
)
_NESTED_SEARCH_TEXT = (
    "Each training set ran its own search over the model's settings, so the scores are nested."
)
_NESTED_COMPARISON_TEXT = "The options were compared by nested cross-validation over the local patients."
_PAPER_PROTOCOL_TEXT = (
    "Under protocol=paper, which is optimistic, training stopped early on the scored rows, and warm-up rows "
    "took their stay's first reading as an input, whatever its age."
)
_FILTER_TEMPLATES = {
    "min_age": "an age of at least {}",
    "max_age": "an age of at most {}",
    "ventilated": "ventilation",
    "first_stay": "no earlier stay",
    "min_hours": "at least {} hours",
    "max_hours": "at most {} hours",
}
_MODEL_SETTING_TEMPLATES = {
    "n_estimators": "at most {:,} trees",
    "max_depth": "depth {}",
    "learning_rate": "learning rate {:g}",
    "lambda_ratio": "penalty {:g} of λ_max",
    "l1_ratio": "L1 share {:g}",
}


def build_methods_section(record: Record, runs: Sequence[Record], summaries: PluginSummaries) -> Section:
    """`runs` are a sweep's children, or else the record itself."""
    sentences = [
        *_describe_data(runs, summaries),
        *_describe_models(runs, summaries),
        *dict.fromkeys(_describe_evaluation(run.config, summaries) for run in runs),
        _PAPER_PROTOCOL_TEXT * any(run.config.get("protocol") == "paper" for run in runs),
        _NESTED_SEARCH_TEXT * (record.kind == "tune"),
        _NESTED_COMPARISON_TEXT * (record.kind == "adapt" and "options" in record.findings.tables),
        *_describe_statistics(runs),
        f"The analysis used icuboost {record.versions.get('icuboost', '')}.",
    ]
    blocks: list[Block] = [Paragraph(" ".join(filter(None, sentences)))]
    if record.credit:
        blocks.append(Paragraph(f"Data: {record.credit}", "aside"))
    settings = yaml.safe_dump(record.config, sort_keys=False, allow_unicode=True, default_flow_style=None)
    placeholders = f" {PRIVATE_PLACEHOLDER} stands for a path or a secret." * (
        PRIVATE_PLACEHOLDER in record.command + settings
    )
    is_python_call = record.command.startswith("icuboost.")
    receiver = "run_experiment, with the same objects" if is_python_call else "icuboost run --config"
    is_single_run = record.kind == "run" and not record.children
    repeat_text = f" To repeat it, give its config.yaml to {receiver}." * is_single_run
    fingerprint = f" The task table's fingerprint is {record.fingerprint}." * bool(record.fingerprint)
    reproduction: list[Block] = [
        Paragraph(f"Run {record.run_id} came from this command.{repeat_text}{placeholders}"),
        CodeBlock(record.command),
        Paragraph(f"The settings{' that all its runs share' * bool(record.children)}:"),
        CodeBlock(settings),
        Paragraph(f"Versions: {', '.join(map(' '.join, record.versions.items()))}.{fingerprint}", "aside"),
    ]
    return Section("Methods", [*blocks, Section("Reproducing it", reproduction)])


def _get_config_sections(runs: Sequence[Record], kind: str) -> list[Mapping[str, Any]]:
    return [run.config[kind] for run in runs if run.config.get(kind)]


def _describe_plugins(sections: Sequence[Mapping[str, Any]], kind: str, summaries: PluginSummaries) -> str:
    def describe_plugin(name: str) -> str:
        summary = summaries.get(kind, {}).get(name, "")
        if summary.startswith("Your "):  # addresses the user and does not describe the data
            return name
        if summary.partition(" ")[0].istitle():
            summary = summary[0].lower() + summary[1:]
        return f"{name} ({summary})" if summary else name

    return " and ".join(map(describe_plugin, dict.fromkeys(section["name"] for section in sections)))


def _get_common_value(sections: Sequence[Mapping[str, Any]], key: str) -> Any:
    """Return the value of `key` if it is equal in all `sections`, else None."""
    values = [section.get(key) for section in sections]
    return values[0] if values and all(value == values[0] for value in values) else None


def _describe_data(runs: Sequence[Record], summaries: PluginSummaries) -> list[str]:
    cohorts, tasks = _get_config_sections(runs, "cohort"), _get_config_sections(runs, "task")
    filters = [
        text.format(value)
        for key, text in _FILTER_TEMPLATES.items()
        if (value := _get_common_value(cohorts, key))
    ]
    filter_clause = f", limited to stays with {format_list(filters)}" if filters else ""
    sentences = [
        "The data were "
        f"{_describe_plugins(_get_config_sections(runs, 'dataset'), 'dataset', summaries)}{filter_clause}."
    ]
    if labels := dict.fromkeys(run.label_name for run in runs if run.label_name):
        sentences.append(f"The label was {' and '.join(labels)}. No input was later than its prediction.")
    if hours := _get_common_value(tasks, "window_hours"):
        sentences.append(f"The inputs summarised the last {hours} hours.")
    if hours := _get_common_value(tasks, "gap_hours"):
        sentences.append(f"No blood gas younger than {hours:g} hours was an input to the main score.")
    return sentences


def _describe_models(runs: Sequence[Record], summaries: PluginSummaries) -> list[str]:
    models = _get_config_sections(runs, "model")
    sentences: list[str] = []
    for name in dict.fromkeys(model["name"] for model in models):
        model_configs = [model for model in models if model["name"] == name]
        settings = [
            text.format(value)
            for key, text in _MODEL_SETTING_TEMPLATES.items()
            if (value := _get_common_value(model_configs, key))
        ]
        prefix = ", starting from" if runs[0].kind == "tune" else ", with"
        subject = "Another model" if sentences else "The model"
        details = f"{prefix} {format_list(settings)}" if settings else ""
        sentences.append(f"{subject} was {_describe_plugins(model_configs, 'model', summaries)}{details}.")
    anchored = [run for run in runs if _PAPERS.get(run.config.get("model", {}).get("name")) == _ANCHOR_PAPER]
    anchored += [run for run in runs if run.config.get("gamma") is not None]
    if anchors := _describe_plugins(_get_config_sections(anchored, "anchor"), "anchor", summaries):
        gammas = format_list(dict.fromkeys(map(_describe_gamma, anchored)), max_count=20)
        sentences.append(f"The anchor was {anchors}, and γ was {gammas}.")
    papers = dict.fromkeys(_PAPERS[model["name"]] for model in models if model["name"] in _PAPERS)
    return [*sentences, *(f"The method builds on “{title}”." for title in papers)]


def _describe_gamma(run: Record) -> str:
    if run.config.get("gamma") is not None:
        return f"{run.config['gamma']:g}"
    trials = run.findings.tables.get("trials")
    if trials and "gamma" in trials.frame:  # only a plugin's search space has it
        return "searched with the other settings"
    return (
        "1" if run.config.get("evaluation", {}).get("select", "none") == "none" else "chosen on the sources"
    )


def _describe_evaluation(config: Mapping[str, Any], summaries: PluginSummaries) -> str:
    settings = config.get("evaluation") or {}
    match settings.get("name"):
        case None:
            return ""
        case "grouped_cv":
            return f"Scores came from {settings['folds']}-fold cross-validation over patients."
        case "holdout" if settings.get("column"):
            return f"Scores came from stays held out by their {settings['column']}."
        case "holdout":
            return "Scores came from a held-out share of the patients."
        case "loeo":
            selection_text = f" γ was chosen by the {settings['select']} loss on each omitted source."
            return (
                "Each site or unit was scored by a model trained without it and without its patients."
                + selection_text * (settings["select"] != "none")
            )
        case "regime":
            return (
                f"At each left-out site or unit, {settings['test_fraction']:.0%} of the patients were "
                f"scored, and growing samples were drawn from the others, {settings['seeds']} times each."
            )
    return f"Scores came from {_describe_plugins([settings], 'evaluation', summaries)}."


def _describe_statistics(runs: Sequence[Record]) -> list[str]:
    headlines = dict.fromkeys(getattr(run.findings, "headline", None) for run in runs)
    titles = " and ".join(METRICS[name].title for name in headlines if name in METRICS)
    seed = _get_common_value([run.config for run in runs], "seed")
    return [
        f"The main score was {titles}." * bool(titles),
        f"Intervals are 95% bootstrap intervals from {RESAMPLE_COUNT:,} resamples of whole patients within "
        "each "
        "group, and differences are paired. They leave out the variation from training on other patients, "
        "and are not adjusted for the number of comparisons.",
        f"The seed was {seed}." * (seed is not None),
    ]
