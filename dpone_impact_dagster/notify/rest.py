"""The JSON APIs of GitHub and GitLab, which page and fail alike."""

import json
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from dpone_impact_dagster.model.errors import ImpactError, InputError

_TIMEOUT_SECONDS = 30
_PAGE_SIZE, _MOST_PAGES = 100, 100


class ApiError(ImpactError):
    """`status` is None where there was no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message, transient=status is None or status >= 500)
        self.status = status


class RestApi:
    def __init__(self, service: str, url: str, headers: Mapping[str, str]) -> None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise InputError(f"The address of {service}'s API must start with https://.")
        self.service, self._url = service, url.rstrip("/")
        self._headers = {"Content-Type": "application/json", **headers}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise InputError(f"The token for {service} holds a character that no token has.")

    def send(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(self._url + path, data, method=method)
        # A redirect to another host must not take the token along.
        for name, value in self._headers.items():
            request.add_unredirected_header(name, value)
        asked = f"{method} {path.partition('?')[0]}"
        try:
            with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return json.load(response)
        except HTTPError as error:
            error.close()
            message = f"{self.service} answered HTTP {error.code} to {asked}."
            raise ApiError(message, error.code) from None
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(f"{self.service} gave no usable answer to {asked}: {error}") from None

    def items(self, path: str) -> Iterator[Any]:
        """Of every page of a list."""
        for number in range(1, _MOST_PAGES + 1):
            page = self.send("GET", f"{path}?per_page={_PAGE_SIZE}&page={number}")
            if not isinstance(page, list):
                raise ApiError(
                    f"{self.service} answered GET {path} with something else than a list."
                )
            yield from page
            if len(page) < _PAGE_SIZE:
                return
        raise ApiError(f"{self.service} lists more than {_PAGE_SIZE * _MOST_PAGES:,} at {path}.")
