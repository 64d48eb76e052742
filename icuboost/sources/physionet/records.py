"""Finding and reading a challenge's sets: one small text file for each stay, in a directory or an archive."""

import io
import os
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from icuboost.arrays import FloatArray
from icuboost.cohort.data import Exclusion
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.errors import InputError, format_list
from icuboost.sources.directories import find_files

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
_MAX_DIRECTORY_DEPTH = 6  # a mirror of the publisher's site has the sets at depth five
_MAX_RECORD_BYTES = 10_000_000  # real ones stay below 100,000
_FILES_PER_BATCH = 2000  # parsed together

TEXT_TYPE = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class ChallengeLayout:
    """How a challenge is published."""

    title: str
    credit: str  # the licence and the citation
    project: str  # its directory at the publisher
    sets: Mapping[str, int]  # each set's name and its number of stays
    row_counts: Mapping[str, int]  # each set's number of data rows, where it is known
    record_name: str  # a pattern for the file name of one stay
    delimiter: str
    columns: Mapping[str, pa.DataType]


@dataclass(frozen=True)
class Records:
    """All rows of the given sets."""

    stays: pd.DataFrame  # stay_id, set and file
    rows: pd.DataFrame  # the layout's columns, and `stay`, an index into `stays`
    notes: tuple[str, ...]
    private_notes: tuple[str, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()

    def assign_hours(self, hours: FloatArray, time_format: str) -> Records:
        """Adds the column `hour`, and drops the rows in which it is NaN."""
        rows, unusable = self.rows.assign(hour=hours), np.isnan(hours)
        if not (count := int(unusable.sum())):
            return replace(self, rows=rows)
        files = format_list(self.stays["file"].take(rows["stay"][unusable].unique()), max_count=3)
        description = f"lines have a time that is not {time_format}, in {files}"
        check_unusable_count(count, len(rows), description, "Download the files again.")
        return replace(
            self,
            rows=rows[~unusable],
            private_notes=(f"{count:,} {description}. They were dropped.",),
            exclusions=(Exclusion("without a usable time", count, "rows"),),
        )


def find_sets(path: Path, layout: ChallengeLayout) -> dict[str, Path]:
    """The directory or archive of each set at or below `path`. Prefers the shallowest, then archives."""
    if not path.exists():
        raise InputError(f"dataset.path does not exist: {path}. Correct it, or use null to download.")
    spellings = {name.lower() + suffix: name for name in layout.sets for suffix in ("", *_ARCHIVE_SUFFIXES)}
    candidates = [path] if path.name.lower() in spellings else _find_named_paths(path, set(spellings))
    paths_by_set: dict[str, Path] = {}
    for candidate in sorted(candidates, key=lambda entry: (len(entry.parts), entry.is_dir(), entry)):
        paths_by_set.setdefault(spellings[candidate.name.lower()], candidate)
    if not paths_by_set:
        raise InputError(
            f"{path} holds no set of {layout.title}. Set dataset.path to the directory that has "
            f"{' or '.join(layout.sets)}, unpacked or as .tar.gz or .zip archives."
        )
    return dict(sorted(paths_by_set.items()))


def list_set_files(sets: Mapping[str, Path], layout: ChallengeLayout) -> list[Path]:
    """Every file that reading these sets opens."""
    return [
        file
        for path in sets.values()
        for file in (_list_record_files(path, layout) if path.is_dir() else [path])
    ]


def read_records(sets: Mapping[str, Path], layout: ChallengeLayout) -> Records:
    stays: list[tuple[str, str, str]] = []
    contents: list[bytes] = []
    notes = []
    for name, path in sets.items():
        members = dict(_read_members(path, layout))
        if not members:
            raise InputError(f"{path} holds no records of {layout.title}. Download it again, or remove it.")
        if len(members) != layout.sets[name]:
            notes.append(
                f"{name} has {len(members):,} stays here; the published set has {layout.sets[name]:,}."
            )
        stays += [
            (member.rpartition("/")[2].partition(".")[0], name, f"{path}/{member}") for member in members
        ]
        contents += members.values()
    frame = pd.DataFrame(stays, columns=["stay_id", "set", "file"])
    return Records(
        frame, read_rows(list(frame["file"]), contents, layout.delimiter, layout.columns), tuple(notes)
    )


def read_rows(
    files: Sequence[str], contents: Sequence[bytes], delimiter: str, columns: Mapping[str, pa.DataType]
) -> pd.DataFrame:
    """The rows of all `files`, with the file's index in `stay`."""
    batches = (
        range(len(files))[start : start + _FILES_PER_BATCH]
        for start in range(0, len(files), _FILES_PER_BATCH)
    )
    table = pa.concat_tables(
        table for batch in batches for table in _parse_batch(files, contents, batch, delimiter, columns)
    )
    return table.to_pandas(split_blocks=True, self_destruct=True)


def _parse_batch(
    files: Sequence[str],
    contents: Sequence[bytes],
    batch: range,
    delimiter: str,
    columns: Mapping[str, pa.DataType],
) -> Iterator[pa.Table]:
    """Files with the same header are parsed in one call."""
    by_header: dict[bytes, dict[int, bytes]] = defaultdict(dict)
    counts = np.zeros(len(files), dtype=np.int64)
    padding = f"{delimiter} \t".encode()
    for index in batch:
        lines = [line for line in contents[index].splitlines() if line.strip(padding)]
        if not lines:
            raise InputError(f"{files[index]} is empty. Download it again, or remove it.")
        by_header[lines[0]][index], counts[index] = b"\n".join(lines[1:]), len(lines) - 1
    for header, bodies in by_header.items():
        indices = np.fromiter(bodies, np.int32)
        try:
            table = _parse_csv(b"\n".join([header, *bodies.values(), b""]), delimiter, columns)
            yield table.append_column("stay", [np.repeat(indices, counts[indices])])
        except (pa.ArrowInvalid, KeyError) as error:
            contents_by_file = {files[index]: b"%b\n%b\n" % (header, body) for index, body in bodies.items()}
            raise _locate_parse_error(contents_by_file, delimiter, columns, error) from error


def _parse_csv(content: bytes, delimiter: str, columns: Mapping[str, pa.DataType]) -> pa.Table:
    return csv.read_csv(
        io.BytesIO(content),
        parse_options=csv.ParseOptions(delimiter=delimiter),
        convert_options=csv.ConvertOptions(column_types=columns, include_columns=list(columns)),
    )


def _locate_parse_error(
    contents: Mapping[str, bytes], delimiter: str, columns: Mapping[str, pa.DataType], joint_error: Exception
) -> InputError:
    """The error of files that were parsed together, traced to one of them."""
    file, reason = format_list(contents, max_count=3), str(joint_error)
    for name, content in contents.items():
        try:
            _parse_csv(content, delimiter, columns)
        except KeyError:
            file, reason = name, f"its first line must name the columns {delimiter.join(columns)}"
            break
        except pa.ArrowInvalid as error:
            file, reason = name, str(error)
            break
    return InputError(
        f"{file} is not in PhysioNet's format: {reason}. "
        "Download it again, or read your own files with dataset=table."
    )


def _find_named_paths(root: Path, names: set[str]) -> Iterator[Path]:
    for directory, subdirectories, files in os.walk(root, followlinks=True):
        yield from (Path(directory, name) for name in (*subdirectories, *files) if name.lower() in names)
        is_max_depth = len(Path(directory).relative_to(root).parts) + 1 >= _MAX_DIRECTORY_DEPTH
        subdirectories[:] = [
            name for name in subdirectories if not (is_max_depth or name.lower() in names or name[0] == ".")
        ]


def _list_record_files(directory: Path, layout: ChallengeLayout) -> list[Path]:
    return find_files(directory, re.compile(layout.record_name).fullmatch)


def _read_members(path: Path, layout: ChallengeLayout) -> Iterator[tuple[str, bytes]]:
    """Each record's name and content. Archives are read in memory, so nothing is ever unpacked."""

    def is_record(name: str, size: int) -> bool:
        is_match = re.fullmatch(layout.record_name, name.rpartition("/")[2]) is not None
        if is_match and size > _MAX_RECORD_BYTES:
            raise InputError(
                f"{name} in {path} has {size:,} bytes, above the limit of {_MAX_RECORD_BYTES:,} per stay. "
                "Download it again."
            )
        return is_match

    try:
        if path.is_dir():
            for file in _list_record_files(path, layout):
                yield file.as_posix().removeprefix(f"{path.as_posix()}/"), file.read_bytes()
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                for entry in zipped.infolist():
                    if is_record(entry.filename, entry.file_size):
                        yield entry.filename, zipped.read(entry)
        else:
            with tarfile.open(path) as archive:
                for member in archive:
                    if is_record(member.name, member.size) and (content := archive.extractfile(member)):
                        yield member.name, content.read()
                # The checksum of a compressed archive is checked only at the very end of its stream.
                while archive.fileobj and archive.fileobj.read(1 << 20):
                    pass
    except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{path} cannot be read ({reason}). It may be incomplete; download it again."
        ) from error
