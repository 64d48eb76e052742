"""Jobs on the workers of an existing Dask scheduler."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from icuboost.errors import InputError, require
from icuboost.execution.compute.base import Compute, JobRunner, require_cluster_packages

if TYPE_CHECKING:
    from icuboost.execution.compute.dispatch import Dispatcher

_ADDRESS_PATTERN = re.compile(r"(tcp|tls)://[^/@\s]+:\d{1,5}")
_LOOPBACK_PATTERN = re.compile(r"tcp://(localhost|127\.0\.0\.1|\[::1\]):\d+")


@dataclass(frozen=True, kw_only=True)
class DaskCompute(Compute):
    address: str
    tls_ca_file: str | None
    tls_cert: str | None
    tls_key: str | None
    allow_unencrypted: bool
    wait_seconds: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_cluster_packages("dask", "distributed")
        if not _ADDRESS_PATTERN.fullmatch(self.address):
            raise InputError(
                "compute.address must be the scheduler's URI, as in compute.address=tls://HOST:8786."
            )
        self._require_secure_address(self.address)
        require(self.wait_seconds > 0, "compute.wait_seconds", self.wait_seconds, "positive")
        for setting, file in self._tls_files.items():
            require(
                self.address.startswith("tls"), "compute.address", self.address, f"tls://… with {setting}"
            )
            require(file.is_file(), f"compute.{setting}", str(file), "a file")

    def check_availability(self) -> None:
        super().check_availability()
        with self._open_dispatcher() as dispatcher:
            dispatcher.wait_for_workers()

    @contextmanager
    def open_workers(self) -> Iterator[JobRunner]:
        with self._open_dispatcher() as dispatcher:
            yield dispatcher.run_jobs

    @property
    def _tls_files(self) -> dict[str, Path]:
        """The TLS file paths by setting. Dask's configuration supplies those that are unset."""
        files = {"tls_ca_file": self.tls_ca_file, "tls_cert": self.tls_cert, "tls_key": self.tls_key}
        return {setting: Path(file).expanduser() for setting, file in files.items() if file}

    @contextmanager
    def _open_dispatcher(self) -> Iterator[Dispatcher]:
        from distributed import Client, Security

        from icuboost.execution.compute.dispatch import Dispatcher

        files = {
            re.sub("_(cert|key)", r"_client_\1", key): str(file) for key, file in self._tls_files.items()
        }
        uses_tls = self.address.startswith("tls")
        try:
            security = Security(require_encryption=uses_tls, **files)
            tls_config = security.get_tls_config_for_role("client")
            if uses_tls and not (tls_config["ca_file"] and tls_config["cert"]):
                raise InputError(
                    "A tls:// address needs compute.tls_ca_file, compute.tls_cert and compute.tls_key."
                )
            client = Client(self.address, timeout=self.wait_seconds, security=security, set_as_default=False)
        except OSError as error:
            raise InputError(
                f"The Dask scheduler at {self.address} cannot be reached: {error}. "
                "Check that it is running, compute.address, and the certificates if it uses TLS."
            ) from error
        with client:
            yield Dispatcher(client, self.min_threads, self._check_timeout, self._require_secure_address)

    def _check_timeout(self, wait_start: float) -> None:
        if time.monotonic() - wait_start > self.wait_seconds:
            raise InputError(
                f"The Dask scheduler at {self.address} has had no workers for {self.wait_seconds:g} s. "
                "Start workers, or increase compute.wait_seconds."
            )

    def _require_secure_address(self, address: str) -> None:
        if not (
            address.startswith("tls://") or _LOOPBACK_PATTERN.fullmatch(address) or self.allow_unencrypted
        ):
            raise InputError(
                f"Patient data would be sent to {address} unencrypted. Use a cluster with TLS, or on a "
                "trusted network, add compute.allow_unencrypted=true."
            )
