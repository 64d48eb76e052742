"""Which sites, environments and folds of a run are withheld from its shareable results."""

from dataclasses import dataclass, replace

import pandas as pd

from icuboost.privacy import MIN_GROUP_PATIENTS, OMITTED_PATIENTS
from icuboost.results import OVERALL, Findings


@dataclass(frozen=True)
class Suppression:
    groups: frozenset[str] = frozenset()  # left-out groups
    folds: frozenset[str] = frozenset()  # folds whose score minus their shown groups' discloses a group
    small_names: frozenset[str] = frozenset()  # sites and environments that are too small to be named
    environments: frozenset[str] = frozenset()  # the small ones and their complements
    # Small environments that have no complement, so that only the totals could reveal them.
    uncovered_environments: frozenset[str] = frozenset()
    excludes_rows: bool = False  # the overall score would isolate `groups`, so their rows must leave it
    requires_rescoring: bool = False
    withholds_folds: bool = False
    withholds_label_statistics: bool = False


def is_small_count[Count: (int, pd.Series, pd.DataFrame)](count: Count) -> Count:
    """Whether a count is positive and below MIN_GROUP_PATIENTS."""
    return (count > 0) & (count < MIN_GROUP_PATIENTS)


def count_patients(rows: pd.DataFrame, by: str | pd.Series) -> pd.Series:
    counts = rows.groupby(by, observed=True)["patient_id"].nunique()
    return counts.set_axis(counts.index.astype(str))


def get_predictions(findings: Findings) -> pd.DataFrame | None:
    return getattr(findings, "predictions", None)


def has_too_few_patients(findings: Findings) -> bool:
    """Whether too few patients were scored, or trained on: a model of one patient predicts their label."""
    if (counts := getattr(findings, "counts", None)) is None:
        return False
    if counts.patients < MIN_GROUP_PATIENTS:
        return True
    rows = get_predictions(findings)
    if rows is None or "fold" not in rows or "cohort" not in findings.tables:
        return False
    labelled_count = findings.tables["cohort"].frame["labelled_patients"].sum()
    return bool(is_small_count(labelled_count - count_patients(rows, "fold")).any())


def find_suppression(findings: Findings) -> Suppression:
    rows, group_sizes = get_predictions(findings), _get_group_sizes(findings)
    small_groups = frozenset(group_sizes.index[is_small_count(group_sizes["patients"])])
    suppression = _find_suppressed_environments(findings, frozenset(group_sizes.index))
    omits_patients = "folds" in findings.tables and OMITTED_PATIENTS in findings.tables["folds"].frame
    requires_rescoring = len(group_sizes) > 0 and bool(
        small_groups or suppression.uncovered_environments or omits_patients
    )
    # With fewer than two groups, there is no other group from which to recompute the training mean.
    exposes_omitted = omits_patients and len(group_sizes) - len(small_groups) < 2
    suppression = replace(
        suppression,
        small_names=suppression.small_names | small_groups,
        withholds_label_statistics=suppression.withholds_label_statistics or exposes_omitted,
    )
    if rows is None and requires_rescoring:
        # The totals cannot be recomputed, so nothing may be left to subtract from them.
        groups = frozenset(group_sizes.index)
        return replace(
            suppression,
            groups=groups,
            folds=_get_fold_names(findings),
            withholds_folds=True,
            withholds_label_statistics=True,
        )
    if rows is None:
        return replace(suppression, withholds_folds=bool(suppression.environments))
    has_small_fold, exposed_folds = False, frozenset[str]()
    if "fold" in rows:
        has_small_fold = bool(is_small_count(count_patients(rows, "fold")).any())
        withheld_by_fold = count_patients(rows[rows["group"].isin(small_groups)], "fold")
        exposed_folds = frozenset(withheld_by_fold.index[is_small_count(withheld_by_fold)])
    return replace(
        suppression,
        groups=small_groups,
        folds=exposed_folds,
        excludes_rows=_is_exposed_by_overall_score(group_sizes.loc[sorted(small_groups)]),
        requires_rescoring=requires_rescoring,
        withholds_folds=bool(small_groups or suppression.environments) or has_small_fold or omits_patients,
    )


def _get_fold_names(findings: Findings) -> frozenset[str]:
    return frozenset(findings.tables["folds"].frame["fold"]) if "folds" in findings.tables else frozenset()


def _get_group_sizes(findings: Findings) -> pd.DataFrame:
    """The rows and patients of each left-out group."""
    if "scores" not in findings.tables:
        return pd.DataFrame({"rows": [], "patients": []})
    sizes = findings.tables["scores"].frame.groupby("group")[["rows", "patients"]].first()
    return sizes.drop(index=OVERALL, errors="ignore")


def _is_exposed_by_overall_score(small_groups: pd.DataFrame) -> bool:
    """Whether the overall scores minus the shown groups' would be a sum over too few terms.

    The mean over groups gives each small group one term. Combined with a pooled score, which weighs groups by
    their rows or their patients, it also cancels all the groups of any one size.
    """
    if is_small_count(len(small_groups)):
        return True
    patients = small_groups["patients"]
    return any(
        is_small_count(patients.sum() - patients.groupby(sizes).sum()).any()
        for _, sizes in small_groups.items()
    )


def _find_suppressed_environments(findings: Findings, groups: frozenset[str]) -> Suppression:
    if "cohort" not in findings.tables:
        return Suppression()
    cohort, rows = findings.tables["cohort"].frame.set_index("environment"), get_predictions(findings)
    labelled, site = cohort["labelled_patients"], cohort["site"]
    scored = labelled if rows is None else count_patients(rows, "environment")
    scored = scored.reindex(cohort.index, fill_value=0)
    sizes = pd.DataFrame({"patients": cohort["patients"], "labelled": labelled, "scored": scored})
    is_small = is_small_count(sizes.assign(unscored=labelled - scored)).any(axis=1)

    # The total that each environment could be differenced with: its group's, or else the run's.
    environment = cohort.index.to_series()
    total = environment.where(environment.isin(groups), site.where(site.isin(groups), OVERALL))
    candidates = sizes.assign(unscored=scored == 0)[~is_small & (labelled > 0) & total.isin(total[is_small])]
    complements = total[candidates.sort_values(["unscored", "patients"]).index].drop_duplicates()

    site_sizes = sizes.groupby(site).sum()
    is_partly_scored = bool((scored < labelled).any())
    return Suppression(
        small_names=frozenset(
            name
            for counts in (sizes, site_sizes)
            for name in counts.index[is_small_count(counts).any(axis=1)]
        ),
        environments=frozenset([*cohort.index[is_small], *complements.index]),
        uncovered_environments=frozenset(cohort.index[is_small & ~total.isin(complements)]),
        # The constant baseline is then the mean of a training part that no complement is sure to lie in.
        withholds_label_statistics=is_partly_scored
        and bool(is_small_count(int((is_small & (labelled > 0)).sum()))),
    )
