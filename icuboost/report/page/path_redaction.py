"""Redaction of paths, URLs and secrets from a shared record."""

import ast
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from icuboost.results import Record, Table

PRIVATE_PLACEHOLDER = "PRIVATE"

_NAME_COLUMNS = ["site", "environment", "group", "target"]
_OMITTED_CONFIG_KEYS = ("tracking", "compute", "tuned_on")
_PRIVATE_KEY_PATTERN = re.compile(
    r"(^|[._])(path|file|folder|dir|ur[il]|address|host|dsn|user(name)?|password|passwd|secret|token|key)s?$",
    re.IGNORECASE,
)
_URL_PATTERN = r"\b[A-Za-z][\w+.-]*://\S+"
_FULL_PATH_PATTERN = r"(?<![^\s=,('\"\[])(?:~|\.\.?|[A-Za-z]:|\\)?[/\\][^\s/\\]+[/\\][^\s,'\"]*"
_PATH_OR_URL_PATTERN = re.compile(
    r"^['\"\[]*([/~\\]|\.\.?[/\\]|[a-z]:[/\\])|://|\.(csv|tsv|txt|parquet|xlsx?|ya?ml|json|gz|zip)\b",
    re.IGNORECASE,
)
_FILE_NAME_PATTERN = re.compile(r"[/\\]|\.[A-Za-z]\w*$")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MIN_SECRET_LENGTH = 6  # shorter values, such as a directory named "data", are ordinary words in a sentence


class Redactor:
    """Replaces every occurrence of the paths, URLs and secrets of `records` with a placeholder."""

    def __init__(self, records: Iterable[Record]) -> None:
        records = list(records)
        # A site's name may look like a path, as "ICU /A/B" does.
        self._group_names = {name for record in records for name in _list_names_with_separators(record)}
        values = (value for record in records for value in self._list_private_values(record.config))
        # Numbered, so that the settings of a sweep over several files stay distinct.
        self._placeholders = {
            value: f"{PRIVATE_PLACEHOLDER}{index + 1 if index else ''}"
            for index, value in enumerate(dict.fromkeys(values))
        }
        distinctive = [
            value_text
            for value_text in self._placeholders
            if len(value_text) >= _MIN_SECRET_LENGTH and not value_text.isalpha()
        ]
        distinctive_pattern, all_values_pattern, group_name_pattern = (
            "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
            for texts in (distinctive, self._placeholders, self._group_names)
        )
        self._value_pattern = re.compile(
            rf"{distinctive_pattern}|(?<=[=,])(?:{all_values_pattern})(?![^\s,])"
        )
        self._path_pattern = re.compile(
            rf"(?P<name>(?:{group_name_pattern})(?![\w/\\]))|{_URL_PATTERN}|{_FULL_PATH_PATTERN}"
        )

    def redact_record(self, record: Record) -> Record:
        findings = record.findings
        findings = replace(
            findings,
            tables={name: self._redact_table(table) for name, table in findings.tables.items()},
            notes=list(map(self.redact_text, findings.notes)),
            conclusions=list(map(self.redact_text, findings.conclusions)),
        )
        config = {key: value for key, value in record.config.items() if key not in _OMITTED_CONFIG_KEYS}
        return replace(
            record,
            title=self.redact_text(record.title),
            findings=findings,
            config=self._redact_config(config),
            command=self._redact_command(record.command),
            warnings=tuple(map(self.redact_text, record.warnings)),
            overrides=tuple(map(self._redact_argument, record.overrides)),
        )

    def redact_text(self, text: str) -> str:
        text = self._value_pattern.sub(lambda match: self._placeholders[match[0]], text)
        return _CONTROL_CHARACTERS.sub(
            "?", self._path_pattern.sub(lambda match: match["name"] or PRIVATE_PLACEHOLDER, text)
        )

    def _redact_command(self, command: str) -> str:
        """Redact a command line, or a Python call, whose string literals are treated as arguments."""
        if not command.startswith("icuboost."):
            return shlex.join(map(self._redact_argument, shlex.split(command)))
        call = ast.parse(command)
        keywords = (node for node in ast.walk(call) if isinstance(node, ast.keyword))
        option_values = {node for keyword in keywords for node in ast.walk(keyword)}
        for node in ast.walk(call):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                option = "--option=" * (node in option_values)
                node.value = self._redact_argument(option + node.value).removeprefix(option)
        return ast.unparse(call)

    def _redact_argument(self, argument: str) -> str:
        """Replace any value of a private setting, since the config may hold it in another form."""
        key, equals, value = argument.partition("=")
        if equals and not argument.startswith("-"):
            is_private = self._is_private(key, value)
            return (
                f"{key}={self._placeholders.get(value, PRIVATE_PLACEHOLDER)}"
                if is_private
                else self.redact_text(argument)
            )
        if (value if equals else argument) in self._group_names:
            return self.redact_text(argument)
        return (
            f"{key}={PRIVATE_PLACEHOLDER}"
            if equals and _FILE_NAME_PATTERN.search(value)
            else self._redact_file_name(argument)
        )

    def _redact_file_name(self, argument: str) -> str:
        return PRIVATE_PLACEHOLDER if _FILE_NAME_PATTERN.search(argument) else self.redact_text(argument)

    def _redact_config(self, value: Any, key: str = "") -> Any:
        if isinstance(value, Mapping):
            return {name: self._redact_config(item, str(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self._redact_config(item, key) for item in value]
        if self._is_private(key, value):
            return self._placeholders.get(str(value), PRIVATE_PLACEHOLDER)
        return self.redact_text(value) if isinstance(value, str) else value

    def _redact_table(self, table: Table) -> Table:
        frame = table.frame.copy(deep=False)
        for name, column in table.frame.items():
            if column.dtype.kind == "O" and not table.row_level:
                replacements = {
                    text: redacted
                    for text in set(filter(lambda value: isinstance(value, str), column))
                    if (redacted := self.redact_text(text)) != text
                }
                frame[name] = column.astype(object).replace(replacements) if replacements else column
        return replace(table, title=self.redact_text(table.title), frame=frame)

    def _is_private(self, key: str, value: object) -> bool:
        """Whether `key` names a private setting, or `value` matches a path or URL."""
        if value in (None, ""):
            return False
        if _PRIVATE_KEY_PATTERN.search(key):
            return True
        is_text = isinstance(value, str) and value.strip("[]'\"") not in self._group_names
        return is_text and _PATH_OR_URL_PATTERN.search(str(value)) is not None

    def _list_private_values(self, value: Any, key: str = "") -> Iterator[str]:
        if isinstance(value, Mapping):
            for name, item in value.items():
                yield from () if name in _OMITTED_CONFIG_KEYS else self._list_private_values(item, str(name))
        elif isinstance(value, list):
            for item in value:
                yield from self._list_private_values(item, key)
        elif self._is_private(key, value):
            yield str(value)


def _list_names_with_separators(record: Record) -> Iterator[str]:
    """The sites, environments and groups whose names could be taken for paths or file names."""
    for table in record.findings.tables.values():
        if not table.row_level:
            for _, column in table.frame.filter(_NAME_COLUMNS).items():
                yield from filter(_FILE_NAME_PATTERN.search, map(str, column.unique()))
