"""A sweep's parent record: its child runs, with paired differences where they scored the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pandas as pd

from icuboost.analysis.comparison import compare_results, has_same_rows
from icuboost.analysis.gamma_curve import build_gamma_findings
from icuboost.analysis.worst_group import WORST_CALIBRATION_PREFIX, WORST_SCORE_PREFIX
from icuboost.errors import format_list
from icuboost.metrics.definitions import METRICS
from icuboost.results import Findings, Record, Result, Table, build_slugs

_DATA_TABLES = ("cohort", "exclusions")
# A child run with this table is not summarised by one score, so it gets a separate section.
_REGIMES_TABLE = "regimes"


@dataclass(frozen=True)
class ChildRun:
    part: str  # of a study
    record: Record
    result: Result


def build_parent_record(children: Sequence[ChildRun]) -> Record:
    sections = _group_into_sections(children)
    findings = Findings(
        tables={"runs": _build_runs_table(children, in_terminal=len(sections) == len(children))}
    )
    for name, members in sections.items():
        prefix = f"{build_slugs(sections)[name]}/" if len(sections) > 1 else ""
        findings.merge_findings(
            prefix_findings(summarize_section([child.record for child in members]), name, prefix)
        )
    findings.merge_findings(Findings(notes=_merge_child_notes(children)))
    records = [child.record for child in children]
    first = records[0]

    def get_common_value(name: str) -> str:
        return getattr(first, name) if len({getattr(record, name) for record in records}) == 1 else ""

    return replace(
        first,
        kind="sweep",
        title=f"Sweep of {len(children)} settings"
        + (f": {first.title}" if get_common_value("title") else ""),
        findings=findings,
        config=_intersect_configs([record.config for record in records]),
        fingerprint=get_common_value("fingerprint"),
        label_name=get_common_value("label_name"),
        credit=" ".join(dict.fromkeys(record.credit for record in records)).strip(),
        warnings=tuple(dict.fromkeys(warning for record in records for warning in record.warnings)),
        overrides=(),
        children=tuple(record.run_id for record in records),
        sections={name: [child.record.run_id for child in members] for name, members in sections.items()},
    )


def _merge_child_notes(children: Sequence[ChildRun]) -> list[str]:
    """Deduplicate the notes of `children`; a note of only a subset is prefixed with that subset."""
    children_by_note: dict[str, list[ChildRun]] = {}
    for child in children:
        for note in child.result.notes:
            children_by_note.setdefault(note, []).append(child)
    return [
        note if len(subset) >= len(children) else f"{_describe_subset(subset, children)}: {note}"
        for note, subset in children_by_note.items()
    ]


def _describe_subset(subset: Sequence[ChildRun], children: Sequence[ChildRun]) -> str:
    """Return the overrides that identify `subset`; else those within each part, or the runs' labels."""
    shared = [
        label_part
        for label_part in _list_label_parts(subset[0])
        if all(label_part in _list_label_parts(child) for child in subset)
    ]
    if sum(set(shared) <= set(_list_label_parts(child)) for child in children) == len(subset):
        return " ".join(shared)
    parts = [list(part) for _, part in groupby(subset, key=lambda child: child.part)]
    if len(parts) > 1:
        return format_list(_describe_subset(part, children) for part in parts)
    return format_list((" ".join(_list_label_parts(child)) for child in subset), max_count=3)


def _list_label_parts(child: ChildRun) -> list[str]:
    return [label_part for label_part in (child.part, *child.record.overrides) if label_part]


def _group_into_sections(children: Sequence[ChildRun]) -> dict[str, list[ChildRun]]:
    """Group the comparable `children`, keyed by their study part and common overrides."""
    groups: list[list[ChildRun]] = []
    for child in children:
        if matching_group := next((group for group in groups if _is_comparable(group[0], child)), None):
            matching_group.append(child)
        else:
            groups.append([child])
    sections: dict[str, list[ChildRun]] = {}
    for group in groups:
        name = " ".join([group[0].part, *_find_common_overrides([child.record for child in group])]).strip()
        sections[name if name not in sections else f"{name} {len(sections) + 1}".strip()] = group
    return sections


def _is_comparable(first: ChildRun, second: ChildRun) -> bool:
    rows, other_rows = first.result.predictions, second.result.predictions
    if rows is None or other_rows is None or not (first.result.draws and second.result.draws):
        return False
    if _REGIMES_TABLE in first.result.tables | second.result.tables:
        return False
    is_same_design = first.part == second.part and first.result.draws.keys() == second.result.draws.keys()
    return is_same_design and has_same_rows(rows, other_rows) and has_same_rows(rows, other_rows, ["group"])


def _find_common_overrides(records: Sequence[Record]) -> list[str]:
    return [text for text in records[0].overrides if all(text in record.overrides for record in records)]


def summarize_section(records: Sequence[Record]) -> Findings:
    """The comparison of runs that scored the same rows. Their findings are `Result`s with draws."""
    results = [record.findings for record in records if isinstance(record.findings, Result)]
    first, common = results[0], _find_common_overrides(records)
    findings = Findings(tables={name: first.tables[name] for name in _DATA_TABLES})
    if sizes := [result.tables["anchor_sizes"] for result in results if "anchor_sizes" in result.tables]:
        frame = pd.concat([table.frame for table in sizes]).drop_duplicates()
        findings.tables["anchor_sizes"] = replace(sizes[0], frame=frame)
    if len(records) == 1:
        findings.conclusions += first.conclusions
        if _REGIMES_TABLE in first.tables:
            findings.tables[_REGIMES_TABLE] = first.tables[_REGIMES_TABLE]
        return findings
    names = [[text for text in record.overrides if text not in common] for record in records]
    best_index = min(range(len(results)), key=lambda index: _get_loss(results[index]))
    worst_groups = [
        f"With {' '.join(names[best_index])}, which scored best, t{text[1:]}"
        for text in results[best_index].conclusions
        if text.startswith((WORST_SCORE_PREFIX, WORST_CALIBRATION_PREFIX))
    ]
    paths: dict[str, dict[float, Result]] = {}
    for record, result, name in zip(records, results, names, strict=True):
        series = " ".join(text for text in name if not text.startswith("gamma="))
        paths.setdefault(series, {})[record.config["gamma"]] = result
    if all(len(path) > 1 and None not in path for path in paths.values()):
        findings.merge_findings(build_gamma_findings(paths))
        findings.conclusions += worst_groups
        return findings
    by_name = {" ".join(name): result for name, result in zip(names, results, strict=True)}
    findings.merge_findings(
        compare_results({name: result.draws for name, result in by_name.items()}, first.headline)
    )
    findings.conclusions += worst_groups
    findings.tables["side_by_side"] = _build_metrics_table(by_name)
    findings.tables["baselines"] = replace(
        first.tables["overview"], title=f"{next(iter(by_name))} and the baselines"
    )
    return findings


def _get_loss(result: Result) -> float:
    return METRICS[result.headline].to_loss(result.metrics[result.headline])


def _build_metrics_table(results: dict[str, Result]) -> Table:
    frame = pd.DataFrame({name: pd.Series(result.metrics) for name, result in results.items()})
    # As text, since a column of numbers would give counts the decimals of the scores.
    frame = frame.map(lambda value: f"{value:.0f}" if value > 0 and value % 1 == 0 else value)
    return Table("Every metric of every setting", frame.reset_index(names="metric"))


def prefix_findings(findings: Findings, name: str, prefix: str) -> Findings:
    if not prefix:
        return findings
    return Findings(
        metrics={prefix + key: value for key, value in findings.metrics.items()},
        tables={
            prefix + key: replace(table, title=f"{name}: {table.title}")
            for key, table in findings.tables.items()
        },
        conclusions=[f"{name}: {text}" for text in findings.conclusions],
        notes=[f"{name}: {text}" for text in findings.notes],
    )


def _build_runs_table(children: Sequence[ChildRun], in_terminal: bool) -> Table:
    records = [
        {
            "setting": " ".join(_list_label_parts(child)),
            "run": child.record.run_id[:8],
            "rows": child.result.counts.rows,
            "metric": METRICS[child.result.headline].title,
        }
        | {
            name or "model": child.result.metrics.get(f"{name}/{child.result.headline}".lstrip("/"))
            for name in ("", "persistence", "constant")
        }
        for child in children
    ]
    return Table("The runs", pd.DataFrame(records).dropna(axis=1, how="all"), in_terminal=in_terminal)


def _intersect_configs(configs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the entries that are equal in all `configs`."""
    shared = {}
    for key, value in configs[0].items():
        values = [config.get(key) for config in configs]
        if all(other == value for other in values):
            shared[key] = value
        elif all(isinstance(other, dict) and other.get("name") == value.get("name") for other in values):
            shared[key] = _intersect_configs(values)  # type: ignore[arg-type]
    return shared
