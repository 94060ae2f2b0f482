"""A pull request on GitHub."""

import os
import re
from collections.abc import Iterator

import msgspec

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.reviews import PullReviews
from dpone_impact_dagster.notify.rest import ApiError, RestApi


def github_api() -> RestApi:
    """With the address and the token that a job of GitHub Actions has in its environment."""
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token:
        raise InputError("Set GITHUB_TOKEN, as in `env: {GITHUB_TOKEN: ${{ github.token }}}`.")
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    return RestApi("GitHub", url, headers)


class PullRequest:
    def __init__(self, api: RestApi, repository: str, number: int) -> None:
        self._api, self._issues, self._number = api, f"/repos/{repository}/issues", number
        self._pull = f"/repos/{repository}/pulls/{number}"

    @classmethod
    def of_this_job(cls) -> "PullRequest | None":
        ref = re.fullmatch(r"refs/pull/(\d+)/\w+", os.environ.get("GITHUB_REF", ""))
        repository = os.environ.get("GITHUB_REPOSITORY")
        return cls(github_api(), repository, int(ref[1])) if ref and repository else None

    def own_comments(self) -> Iterator[tuple[int, str]]:
        """The id and the text of each. A token may edit other people's too, and must not."""
        try:
            login = self._api.send("GET", "/user")["login"]
        except ApiError as error:
            # A job's own token, or an app's, is no user.
            if error.status != 403:
                raise
            login = None
        for comment in self._api.items(f"{self._issues}/{self._number}/comments"):
            author = comment.get("user") or {}
            if author.get("login") == login if login else author.get("type") == "Bot":
                yield comment["id"], comment.get("body") or ""

    def reviews(self) -> PullReviews:
        pull, reviews = self._api.send("GET", self._pull), self._api.items(f"{self._pull}/reviews")
        try:
            found = {"author": pull["user"]["login"], "head": pull["head"]["sha"]}
            return msgspec.convert(found | {"reviews": list(reviews)}, PullReviews)
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise ApiError(f"GitHub's reply about {self._pull} cannot be read: {error}") from None

    def add(self, text: str) -> None:
        self._api.send("POST", f"{self._issues}/{self._number}/comments", {"body": text})

    def edit(self, comment: int, text: str) -> None:
        self._api.send("PATCH", f"{self._issues}/comments/{comment}", {"body": text})
