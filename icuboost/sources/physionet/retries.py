"""Repeats a request that failed for a transient reason, with urllib3's back-off policy."""

from collections.abc import Callable

import requests
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

# The delays are 0, 1, 2, 4, 8 and 16 seconds, unless the response has Retry-After.
RETRY_POLICY = Retry(
    total=6, backoff_factor=0.5, status_forcelist=(408, 429, 500, 502, 503, 504), retry_after_max=300
)
# A machine without network access should get its error message at once.
_MAX_RETRIES_BEFORE_FIRST_RESPONSE = 2
_TRANSIENT_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.HTTPError,
    requests.exceptions.ChunkedEncodingError,
    requests.exceptions.ContentDecodingError,
)


class RetryingSession(requests.Session):
    """An adapter's `max_retries` ends with the response headers; `call_with_retries` covers the body too."""

    def __init__(self) -> None:
        super().__init__()
        self.has_response = False
        self.hooks["response"].append(self._record_response)

    def call_with_retries[T](self, request: Callable[[], T], get_size: Callable[[], int] = lambda: 0) -> T:
        """`get_size` returns the bytes stored so far. An attempt that adds to them resets the retry count."""
        retry, largest_size = RETRY_POLICY, get_size()
        while True:
            try:
                return request()
            except _TRANSIENT_ERRORS as error:
                if (size := get_size()) > largest_size:
                    retry, largest_size = RETRY_POLICY, size
                retry = self._wait_for_retry(retry, error)

    def _wait_for_retry(self, retry: Retry, error: requests.RequestException) -> Retry:
        """Raises `error` if it is permanent or the retries are exhausted."""
        response = None if error.response is None else error.response.raw
        if response is not None and not retry.is_retry("GET", response.status):
            raise error
        if not self.has_response and len(retry.history) >= _MAX_RETRIES_BEFORE_FIRST_RESPONSE:
            raise error
        try:
            retry = retry.increment("GET")
            retry.sleep(response)
        except MaxRetryError:
            raise error from None
        except InvalidHeader:  # a malformed Retry-After
            retry.sleep()
        return retry

    def _record_response(self, response: requests.Response, **_: object) -> None:
        self.has_response = True
