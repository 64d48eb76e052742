from dataclasses import replace

import pytest

from benchmarks import boosting
from benchmarks.__main__ import collect_cases, filter_cases
from benchmarks.boosting_data import SimulatedData
from benchmarks.case import BenchmarkResult, ProcessResult
from benchmarks.table import END_MARKER, HEADER, START_MARKER, BenchmarkComparison, write_rows


def test_filters_select_cases_from_every_module():
    cases = collect_cases()
    assert {"anchorboosting", "ivmodels", "pandas"} <= {case.peer_name for case in filter_cases(cases, [])}
    assert [case.name for case in filter_cases(cases, ["refit", "tiny"])] == [
        "refit_200",
        "refit_3000",
        "tiny",
    ]
    assert [case.name for case in filter_cases(cases, ["features"])] == ["features"]


def test_writing_some_rows_keeps_the_others_and_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Before\n{START_MARKER}\n{END_MARKER}\nAfter\n", encoding="utf-8")
    write_rows(page, {"b": "| `b` | 1 |", "c": "| `c` | 1 |"}, "abc")
    write_rows(page, {"c": "| `c` | 2 |", "a": "| `a` | 2 |"}, "abc")
    rows = "| `a` | 2 |\n| `b` | 1 |\n| `c` | 2 |"
    assert (
        page.read_text(encoding="utf-8") == f"Before\n{START_MARKER}\n{HEADER}\n{rows}\n{END_MARKER}\nAfter\n"
    )


def test_a_row_reports_a_missed_target_and_a_different_score():
    case = replace(boosting.CASES[0], target=5)
    row = BenchmarkComparison(
        case, ours=ProcessResult(BenchmarkResult(1, 1.02), 0), peer=ProcessResult(BenchmarkResult(4.9, 1), 0)
    ).format_row()
    assert "5×, missed" in row
    assert "DIFFERENT" in row


def test_both_sides_of_the_refit_grid_do_the_same_work():
    train, test = SimulatedData(2000, 10, test_rows=300)(None)
    ours, peer = (
        boosting.time_refit_grid(library(1), train, test, trees=10, rows=300)
        for library in (boosting.IcuboostAdapter, boosting.AnchorboostingAdapter)
    )
    assert ours.score == pytest.approx(peer.score, rel=0.01)
