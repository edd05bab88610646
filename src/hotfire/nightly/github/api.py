"""The few calls of GitHub's REST API that issues and comments need."""

import os
import time
from collections.abc import Iterator
from typing import Any

import requests

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.text import excerpt

_TRIES = 4
_LONGEST_WAIT_S = 900


def from_actions(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise UserError(f"{name} is not set; this command is for the workflows that hotfire init writes")
    return value


class Api:
    def __init__(self) -> None:
        self.repository = from_actions("GITHUB_REPOSITORY")
        self._root = from_actions("GITHUB_API_URL").rstrip("/")
        self._headers = {
            "Authorization": f"Bearer {from_actions('GITHUB_TOKEN')}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }

    def send(self, method: str, path: str, **fields: object) -> Any:
        return self._call(method, f"{self._root}/repos/{self.repository}/{path}", json=fields).json()

    def each(self, path: str, **query: str) -> Iterator[Any]:
        """Every item of a list, page by page."""
        response = self._call("GET", f"{self._root}/repos/{self.repository}/{path}", params=query | {"per_page": "100"})
        yield from response.json()
        # The token goes to no other server.
        while (url := response.links.get("next", {}).get("url", "")).startswith(f"{self._root}/"):
            response = self._call("GET", url)
            yield from response.json()

    def _call(self, method: str, url: str, **options: Any) -> requests.Response:
        for tries in range(1, _TRIES + 1):
            try:
                response = requests.request(method, url, headers=self._headers, timeout=60, **options)
            except requests.RequestException as error:
                raise RunnerError(f"GitHub cannot be reached ({excerpt(str(error), 200)}); run the job again") from None
            if response.ok:
                return response
            wait_s = _wait_s(response, tries)
            # A POST that met a server's error may have been carried out all the same.
            if (
                wait_s is None
                or wait_s > _LONGEST_WAIT_S
                or tries == _TRIES
                or (method == "POST" and response.status_code >= 500)
            ):
                break
            time.sleep(wait_s)
        fix = (
            "check the job's permissions, and that the repository has issues"
            if wait_s is None
            else "run the job again later"
        )
        raise RunnerError(
            f"GitHub answered {response.status_code} to {method} {url} ({excerpt(response.text, 200)}); {fix}"
        )


def _wait_s(response: requests.Response, tries: int) -> float | None:
    """How long GitHub's docs say to wait. None if waiting would not help."""
    headers = response.headers
    if response.status_code >= 500:
        return tries
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(1, int(headers["x-ratelimit-reset"]) - time.time() + 1)
    return 60 * tries if "rate limit" in response.text else None
