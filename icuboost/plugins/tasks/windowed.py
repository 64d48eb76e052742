"""The base class and validation of the tasks with window features."""

from collections.abc import Sequence
from dataclasses import dataclass

from icuboost.cohort.data import Cohort
from icuboost.cohort.labels.labels import Labels, window_table
from icuboost.cohort.misplaced_times import MAX_STAY_DAYS
from icuboost.cohort.table import TaskTable
from icuboost.errors import require


def require_hours(setting: str, hours: int, minimum: int = 1) -> None:
    maximum = MAX_STAY_DAYS * 24
    require(minimum <= hours <= maximum, setting, hours, f"between {minimum} and {maximum}")


def require_names(setting: str, names: Sequence[str]) -> None:
    require(0 < len(names) == len(set(names)), setting, list(names), "one or more concepts, each named once")


@dataclass(frozen=True, kw_only=True)
class ForecastTask:
    """A task that looks `horizon_hours` ahead from summaries of the last `window_hours`."""

    horizon_hours: int
    window_hours: int
    inputs: list[str]

    def __post_init__(self) -> None:
        require_hours("task.horizon_hours", self.horizon_hours)
        require_hours("task.window_hours", self.window_hours)
        require_names("task.inputs", self.inputs)

    def build_labels(self, cohort: Cohort) -> Labels:
        """The labels without features, which is enough to count rows."""
        raise NotImplementedError

    def get_inputs(self, cohort: Cohort) -> list[str]:
        return self.inputs

    def build(self, cohort: Cohort) -> TaskTable:
        return window_table(cohort, self.build_labels(cohort), self.get_inputs(cohort), self.window_hours)
