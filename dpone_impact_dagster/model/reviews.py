"""The reviews of a pull request, in the shape of GitHub's reply."""

from datetime import datetime

from msgspec import Struct


class Account(Struct, frozen=True):
    login: str


class PullReview(Struct, frozen=True):
    # APPROVED, CHANGES_REQUESTED, DISMISSED, COMMENTED or PENDING.
    state: str
    html_url: str
    # None for an account that was deleted.
    user: Account | None = None
    body: str | None = None
    commit_id: str | None = None
    # None while it is pending.
    submitted_at: datetime | None = None


class PullReviews(Struct, frozen=True):
    author: str
    # The commit at the head of the pull request.
    head: str
    # Oldest first.
    reviews: list[PullReview]
