"""Serve the MLflow UI for the store."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from icuboost.errors import InputError
from icuboost.report.terminal import log_message, print_text
from icuboost.tracking.store_address import StoreAddress, format_sqlite_uri, resolve_address
from icuboost.tracking.store_database import (
    create_snapshot,
    is_database_writable,
    relocate_store,
    require_database,
)
from icuboost.tracking.store_relocation import ARTIFACTS_DIRECTORY

_LOOPBACK_ADDRESS = "127.0.0.1"


def serve_ui(port: int, configured_uri: str | None) -> NoReturn:
    """Run the server until it stops, and exit with its status."""
    address = resolve_address(configured_uri)
    if address.uri.startswith(("http://", "https://")):
        raise InputError(f"The store is a tracking server, which serves its own UI. Open {address} instead.")
    if address.database:
        require_database(address.database)
    try:
        socket.create_server((_LOOPBACK_ADDRESS, port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is not free. Choose another with --port.") from error
    options = ["--host", _LOOPBACK_ADDRESS, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    if address.database:
        options += ["--default-artifact-root", (address.database.parent / ARTIFACTS_DIRECTORY).as_uri()]
    with tempfile.TemporaryDirectory(prefix="icuboost-") as directory:
        uri = _prepare_backend(address, Path(directory))
        # The URI is passed in the environment, as other users can read a command line.
        environment = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        print_text(
            f"Open http://{_LOOPBACK_ADDRESS}:{port}/#/experiments?workflowType=machine_learning (Ctrl-C "
            "stops it)"
        )
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options], env=os.environ | environment
        )
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: server.terminate())
        sys.exit(max(server.wait(), 0))  # negative if a signal stopped it


def _prepare_backend(address: StoreAddress, snapshot_directory: Path) -> str:
    """The URI that the server opens."""
    try:
        if address.database and not is_database_writable(address.database):
            log_message(
                "The store is read-only. The interface shows a snapshot, and discards any change on exit."
            )
            return format_sqlite_uri(create_snapshot(address.database, snapshot_directory))
        if address.database:
            relocate_store(address.database)
    except sqlite3.Error as error:
        raise OSError(f"Cannot use the MLflow store {address}: {error}") from error
    return address.uri
