"""One comment on a pull request, which each push brings up to date."""

from urllib.parse import quote

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.notify.github import PullRequest
from dpone_impact_dagster.notify.gitlab import MergeRequest


def keep_comment(text: str, subject: str, *, is_news: bool) -> None:
    """Each `subject` has a comment of its own. What is no news only replaces an earlier one."""
    request = PullRequest.of_this_job() or MergeRequest.of_this_job()
    if request is None:
        raise InputError(
            "--comment works in a job of GitHub Actions for a pull_request, or of GitLab CI for a "
            "merge request. Elsewhere, post the file that --format md --output writes."
        )
    marker = f"<!-- dpone-impact review {quote(subject).replace('-', '%2D')} -->"
    text = f"{marker}\n{text}"
    for comment, old in request.own_comments():
        if old.startswith(marker):
            if old.strip() != text.strip():
                request.edit(comment, text)
            return
    if is_news:
        request.add(text)
