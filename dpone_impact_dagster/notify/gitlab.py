"""A merge request on GitLab."""

import os
from collections.abc import Iterator

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.notify.rest import RestApi


class MergeRequest:
    def __init__(self, api: RestApi, project: str, number: str) -> None:
        self._api, self._notes = api, f"/projects/{project}/merge_requests/{number}/notes"

    @classmethod
    def of_this_job(cls) -> "MergeRequest | None":
        if not (number := os.environ.get("CI_MERGE_REQUEST_IID")):
            return None
        if not (token := os.environ.get("REVIEW_TOKEN", "").strip()):
            raise InputError(
                "A job's own token cannot comment. Put a project access token with the scope "
                "`api` in the variable REVIEW_TOKEN."
            )
        api = RestApi("GitLab", os.environ.get("CI_API_V4_URL", ""), {"PRIVATE-TOKEN": token})
        return cls(api, os.environ.get("CI_MERGE_REQUEST_PROJECT_ID", ""), number)

    def own_comments(self) -> Iterator[tuple[int, str]]:
        own = self._api.send("GET", "/user")["id"]
        for note in self._api.items(self._notes):
            if (note.get("author") or {}).get("id") == own:
                yield note["id"], note.get("body") or ""

    def add(self, text: str) -> None:
        self._api.send("POST", self._notes, {"body": text})

    def edit(self, comment: int, text: str) -> None:
        self._api.send("PUT", f"{self._notes}/{comment}", {"body": text})
