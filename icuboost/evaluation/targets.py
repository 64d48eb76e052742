"""Selects the held-out targets (sites or environments) and the source stays of each."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, format_list, require, require_choice


@dataclass(frozen=True)
class TargetSplit:
    """Masks over the table's stays. No patient of the target is among the sources."""

    name: str
    stays: BoolArray
    sources: BoolArray
    evaluation_only: bool = False


@dataclass(frozen=True)
class TargetSplits:
    level: str  # the stay column whose values are left out: "site" or "environment"
    splits: tuple[TargetSplit, ...]
    notes: tuple[str, ...]

    def filter_by_test_stays(self, test: BoolArray) -> TargetSplits:
        """Drop the targets without a stay in `test`, so that a small site does not fail the evaluation."""
        splits = tuple(target for target in self.splits if (target.stays & test).any())
        if not splits:
            raise InputError(
                "No target has a test patient. Increase evaluation.test_fraction, or add patients."
            )
        unscored = [target.name for target in self.splits if not (target.stays & test).any()]
        notes = [f"Not scored for lack of test patients: {format_list(unscored)}."] if unscored else []
        return replace(self, splits=splits, notes=(*self.notes, *notes))


@dataclass(frozen=True, kw_only=True)
class LeaveOutSettings:
    """The settings that `loeo` and `regime` share."""

    hold_out: str
    targets: list[str] | None
    evaluation_only: list[str] | None
    max_folds: int

    def __post_init__(self) -> None:
        require_choice("evaluation.hold_out", self.hold_out, ("site", "environment"))
        require(self.max_folds >= 2, "evaluation.max_folds", self.max_folds, "at least 2")
        require(self.targets != [], "evaluation.targets", self.targets, "at least one name, or null for all")

    def build_targets(self, table: TaskTable) -> TargetSplits:
        stays, labelled = table.stays, find_labelled_stays(table)
        level = self.hold_out if stays["site"][labelled].nunique() > 1 else "environment"
        never_trained = self._find_evaluation_only_stays(table) & labelled
        trainable = exclude_patients(stays, labelled, never_trained)
        requested = labelled & _match_group_names(table, "evaluation.targets", self.targets, (level,))
        splits = [
            TargetSplit(name, members, exclude_patients(stays, trainable, members))
            for name, members in partition_groups(
                stays[level], requested & ~never_trained, self.max_folds
            ).items()
        ]
        splits += [
            TargetSplit(name, members, trainable, evaluation_only=True)
            for name, members in partition_groups(
                stays[level], requested & never_trained, self.max_folds
            ).items()
        ]
        if self.targets is None and never_trained.any():
            splits = [
                target for target in splits if target.sources.any()
            ] or splits  # a sole source is no target
        for target in splits:
            if not target.sources.any():
                raise InputError(
                    f"Leaving out {target.name} leaves no patients to train on. This evaluation needs "
                    "labelled rows from two sites or environments; with one, use evaluation=grouped_cv."
                )
        return TargetSplits(
            level, tuple(splits), _build_notes(stays, level, splits, labelled & ~never_trained)
        )

    def training_stays(self, table: TaskTable) -> BoolArray:
        """The stays that are a source for any target."""
        return np.logical_or.reduce([target.sources for target in self.build_targets(table).splits])

    def _find_evaluation_only_stays(self, table: TaskTable) -> BoolArray:
        if self.evaluation_only is None:
            return table.stays["site"].isin(table.evaluation_only).to_numpy()
        levels = (
            ("site",) if self.hold_out == "site" and table.stays["site"].nunique() > 1 else HOLD_OUT_LEVELS
        )
        return _match_group_names(table, "evaluation.evaluation_only", self.evaluation_only, levels)


HOLD_OUT_LEVELS = ("site", "environment")


def find_labelled_stays(table: TaskTable) -> BoolArray:
    labelled = np.zeros(len(table.stays), dtype=bool)
    labelled[table.rows.stay] = True
    return labelled


def exclude_patients(stays: pd.DataFrame, candidates: BoolArray, held_out: BoolArray) -> BoolArray:
    """The `candidates` mask without every stay of a patient who has a held-out stay."""
    return candidates & ~stays["patient_id"].isin(stays["patient_id"][held_out]).to_numpy()


def partition_groups(names: pd.Series, selected: BoolArray, max_count: int) -> dict[str, BoolArray]:
    """Masks of the `selected` stays by name, merged into `max_count` groups of similar size if needed."""
    sizes = names[selected].astype(str).value_counts().sort_index()
    if len(sizes) <= max_count:
        return {name: selected & (names == name).to_numpy() for name in sizes.index}
    members: list[list[str]] = [[] for _ in range(max_count)]
    totals = np.zeros(max_count)
    for name, size in sizes.sort_values(ascending=False, kind="stable").items():
        members[totals.argmin()].append(name)
        totals[totals.argmin()] += size
    return {f"{group[0]} and others": selected & names.isin(group).to_numpy() for group in members}


def _match_group_names(
    table: TaskTable, setting: str, names: list[str] | None, levels: tuple[str, ...]
) -> BoolArray:
    if names is None:
        return np.ones(len(table.stays), dtype=bool)
    columns = table.stays[list(levels)]
    known = sorted(set(columns[find_labelled_stays(table)].to_numpy().ravel()))
    for name in names:
        require_choice(setting, name, known)
    return columns.isin(names).any(axis=1).to_numpy()


def _build_notes(
    stays: pd.DataFrame, level: str, splits: list[TargetSplit], trainable: BoolArray
) -> tuple[str, ...]:
    notes = []
    if level == "environment":
        notes.append("Units were left out, not hospitals: the same hospital was seen in training.")
    if evaluation_only := [target.name for target in splits if target.evaluation_only]:
        notes.append(f"Scored but never trained on: {format_list(evaluation_only)}.")
    if any(stays[level][target.stays].nunique() > 1 for target in splits):
        notes.append(f"The {level}s were left out in groups (evaluation.max_folds).")
    removed = {target.name: int((trainable & ~target.stays & ~target.sources).sum()) for target in splits}
    if any(removed.values()):
        counts = format_list(f"{count} for {name}" for name, count in removed.items() if count)
        notes.append(f"Stays removed from training because their patient is scored elsewhere: {counts}.")
    return tuple(notes)
