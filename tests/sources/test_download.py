"""Downloads from a server on loopback that these tests start, of small synthetic challenges."""

import io
import shutil
import socket
import stat
import struct
import tarfile
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import urllib3

from icuboost.cohort.concepts import load_concepts
from icuboost.errors import InputError
from icuboost.sources.physionet import challenge2012, challenge2019, download, retries
from tests.cohort_support import assert_same_cohort
from tests.sources.test_physionet import OUTCOMES, RECORD_2012, format_record_2019
from tests.support import create_plugin

ARCHIVE = "/challenge-2012/1.0.0/set-a.tar.gz"
SET_A = "/challenge-2019/1.0.0/training/training_setA/"


class Server(ThreadingHTTPServer):
    request_queue_size = 64


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, range_header = self.server, self.headers["Range"]
        server.requests.append((self.path, range_header))
        failure = (server.failures.get(self.path) or [None]).pop(0)
        start = int(range_header.removeprefix("bytes=").rstrip("-")) if range_header and server.ranges else 0
        if self.path not in server.files:
            self.send_error(404)
        elif failure == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        elif failure == "header_timeout":
            self.rfile.read(1)  # returns when the client disconnects
        elif isinstance(failure, tuple):
            self.send_response(failure[0])
            self.send_header("Retry-After", failure[1])
            self.end_headers()
        else:
            body = server.files[self.path][start:]
            self.send_response(416 if not body else 206 if start else 200)
            if failure != "truncated_without_length":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: failure if isinstance(failure, int) else -9 if failure else None])
            if failure == "body_timeout":
                self.rfile.read(1)

    def log_message(self, *_):
        pass


def build_archive(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=0) as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def configure_download(port, cache, monkeypatch):
    monkeypatch.setenv("ICUBOOST_PHYSIONET_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """The seconds that the client would have slept."""
    recorded = []
    clock = SimpleNamespace(sleep=recorded.append, time=time.time)
    monkeypatch.setattr(urllib3.util.retry, "time", clock)
    return recorded


@pytest.fixture
def empty_server(tmp_path, monkeypatch):
    with Server(("127.0.0.1", 0), Handler) as server:
        vars(server).update(files={}, requests=[], failures={}, ranges=True)
        configure_download(server.server_port, tmp_path / "cache", monkeypatch)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(empty_server, monkeypatch):
    members = {"set-a/100001.txt": RECORD_2012, "set-a/100002.txt": RECORD_2012, "README": "x" * 50_000}
    names = ("p000001.psv", "p000007.psv")
    empty_server.files |= {
        ARCHIVE: build_archive(members),
        "/challenge-2012/1.0.0/Outcomes-a.txt": OUTCOMES.encode(),
        SET_A: "".join(f'<a href="{name}">{name}</a>' for name in ("../", *names)).encode(),
        **{SET_A + name: format_record_2019({"ICULOS": 1, "HR": 80}).encode() for name in names},
    }
    for module, name, row_count in ((challenge2012, "set-a", 28), (challenge2019, "training_setA", 2)):
        monkeypatch.setattr(
            module, "LAYOUT", replace(module.LAYOUT, sets={name: 2}, row_counts={name: row_count})
        )
    return empty_server


def load_challenge(year, path=None):
    return create_plugin("dataset", f"physionet{year}", path=path).load(load_concepts())


@pytest.mark.parametrize(("year", "licence"), [(2012, "Open Data Commons"), (2019, "CC BY 4.0")])
def test_a_challenge_is_fetched_once_with_its_licence_and_progress(server, tmp_path, capsys, year, licence):
    first = load_challenge(year)
    output = capsys.readouterr()
    assert (len(first.stays), output.out) == (2, "")
    assert all(text in output.err for text in (licence, "Goldberger", "100%"))
    assert stat.S_IMODE((tmp_path / "cache/downloads").stat().st_mode) == 0o700
    server.requests.clear()
    assert_same_cohort(load_challenge(year), first)
    assert not server.requests


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_transfer_leaves_no_dataset_and_resumes(server, tmp_path, ranges):
    server.failures[ARCHIVE], server.ranges = [40_000] + [100] * retries.RETRY_POLICY.total, ranges
    with pytest.raises(InputError, match=r"connection was interrupted\.\nRun the command again"):
        load_challenge(2012)
    assert not (tmp_path / "cache/downloads/challenge-2012").exists()
    load_challenge(2012)
    assert 0 < int(server.requests[1][1].removeprefix("bytes=").rstrip("-")) <= 40_000
    assert (tmp_path / "cache/downloads/challenge-2012/set-a.tar.gz").read_bytes() == server.files[ARCHIVE]


def test_a_transfer_that_stopped_after_its_last_byte_is_kept(server, tmp_path):
    unfinished = tmp_path / "cache/downloads/challenge-2012.unfinished"
    unfinished.mkdir(parents=True)
    (unfinished / "set-a.tar.gz.part").write_bytes(server.files[ARCHIVE])
    assert len(load_challenge(2012).stays) == 2


FAILURES = ["reset", "header_timeout", "body_timeout", "truncated", (503, "1"), (429, "invalid")]


@pytest.mark.parametrize(
    ("year", "path", "failure"),
    [
        *((2012, ARCHIVE, failure) for failure in FAILURES),
        *((2019, SET_A + "p000007.psv", failure) for failure in [*FAILURES, "truncated_without_length"]),
        (2019, SET_A, "truncated"),
    ],
)
def test_a_transient_failure_repeats_only_its_request(server, monkeypatch, year, path, failure):
    if "timeout" in failure:
        monkeypatch.setattr(download, "_TIMEOUT_SECONDS", (10, 0.5))
    server.failures[path] = [failure]
    assert len(load_challenge(year).stays) == 2
    paths = [requested for requested, _ in server.requests]
    assert (paths.count(path), len(paths)) == (2, len(set(paths)) + 1)


def test_retries_back_off_and_are_bounded(server, delays):
    server.failures[ARCHIVE] = [(429, "7"), (429, "86400"), *["reset"] * 20]
    with pytest.raises(InputError, match="Run the command again"):
        load_challenge(2012)
    assert (delays, len(server.requests)) == ([7, 300, 2, 4, 8, 16], 7)


def test_an_attempt_that_adds_bytes_resets_the_retry_count(server, monkeypatch):
    monkeypatch.setattr(download, "_CHUNK_BYTES", 1000)
    server.failures[ARCHIVE] = [2000] * 20
    assert len(load_challenge(2012).stays) == 2
    assert server.requests[20] == (ARCHIVE, "bytes=40000-")


def test_a_missing_file_is_requested_once(server):
    del server.files[ARCHIVE]
    with pytest.raises(InputError, match="404"):
        load_challenge(2012)
    assert len(server.requests) == 1


def test_only_the_record_that_failed_is_fetched_again(server):
    valid_content, server.files[SET_A + "p000007.psv"] = (
        server.files[SET_A + "p000007.psv"],
        b"<html>Sign in</html>",
    )
    with pytest.raises(InputError, match=r"p000007\.psv did not return a record"):
        load_challenge(2019)
    server.files[SET_A + "p000007.psv"] = valid_content
    server.requests.clear()
    assert len(load_challenge(2019).stays) == 2
    assert [path for path, _ in server.requests] == [SET_A, SET_A + "p000007.psv"]


@pytest.mark.parametrize(
    ("year", "path", "invalid_content", "message"),
    [
        (2012, ARCHIVE, b"<html>Sign in</html>", "cannot be read"),
        (2012, ARCHIVE, build_archive({"set-a/1.txt": RECORD_2012}), "1 stays, where 2"),
        (2012, "/challenge-2012/1.0.0/Outcomes-a.txt", OUTCOMES.rpartition("100002")[0].encode(), "1 stays"),
        (2019, SET_A, b"<html>Sign in</html>", "0 stays, where 2"),
        (2019, SET_A + "p000001.psv", format_record_2019().encode(), "1 rows, where 2"),
    ],
    ids=["page", "stays", "outcomes", "listing", "rows"],
)
def test_a_file_that_fails_validation_is_removed(server, year, path, invalid_content, message):
    valid_content, server.files[path] = server.files[path], invalid_content
    with pytest.raises(InputError, match=message):
        load_challenge(year)
    server.files[path] = valid_content
    assert len(load_challenge(year).stays) == 2


def test_names_in_an_archive_or_a_listing_cannot_escape_the_directory(server, tmp_path):
    server.files[ARCHIVE] = build_archive(
        {"../../../100001.txt": RECORD_2012, f"{tmp_path}/2.txt": RECORD_2012}
    )
    server.files[SET_A] = b'<a href="../../../../p000001.psv"> <a href="../p000007.psv">'
    assert [len(load_challenge(year).stays) for year in (2012, 2019)] == [2, 2]
    assert not [*tmp_path.rglob("[0-9]*.txt"), *tmp_path.rglob("*.psv")]


def test_the_offline_error_names_the_sets_url_and_setting(tmp_path, monkeypatch):
    with socket.socket() as non_listening:
        non_listening.bind(("127.0.0.1", 0))
        configure_download(non_listening.getsockname()[1], tmp_path, monkeypatch)
        with pytest.raises(InputError, match=r"(?s)cannot be reached.*set-a.*challenge-2012.*dataset\.path"):
            load_challenge(2012)


@pytest.mark.slow
def test_the_published_data_pass_the_checks(empty_server, open_data, tmp_path, monkeypatch):
    sets = {name: challenge2012.LAYOUT.sets[name] for name in ("set-a", "set-b")}
    monkeypatch.setattr(challenge2012, "LAYOUT", replace(challenge2012.LAYOUT, sets=sets))
    for file in (open_data / "challenge-2012").iterdir():
        empty_server.files[f"/challenge-2012/1.0.0/{file.name}"] = file.read_bytes()
    for name in challenge2019.LAYOUT.sets:
        shutil.unpack_archive(open_data / f"challenge-2019/{name}.tar.gz", tmp_path, filter="data")
        url_path, records = f"/challenge-2019/1.0.0/training/{name}/", list((tmp_path / name).iterdir())
        empty_server.files[url_path] = " ".join(file.name for file in records).encode()
        empty_server.files |= {url_path + file.name: file.read_bytes() for file in records}
    for year in (2012, 2019):
        assert_same_cohort(load_challenge(year), load_challenge(year, str(open_data / f"challenge-{year}")))
