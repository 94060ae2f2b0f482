"""Signing approvals with an SSH key, through `ssh-keygen -Y`, as git does."""

import subprocess
import tempfile
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.errors import ImpactError, InputError

# A signature made for anything else, such as a git commit, cannot pass for an approval.
NAMESPACE = "dpone-impact-approval"


def signed(approval: Approval, key: Path) -> Approval:
    done = _ssh_keygen(approval, "sign", "-f", str(key))
    if done.returncode:
        raise InputError(f"{key}: cannot sign with this key: {done.stderr.strip()}")
    return replace(approval, signature=done.stdout.strip())


def signature_problem(approval: Approval, allowed_signers: Path) -> str | None:
    """None when `approved_by` signed these very fields."""
    signers = read_text(allowed_signers)
    if not approval.signature:
        return "is not signed, and policy requires it. Approve again with --sign KEY."
    with tempfile.TemporaryDirectory() as folder:
        # A copy, because ssh-keygen reads neither a byte-order mark nor UTF-16.
        (listing := Path(folder, "signers")).write_text(signers + "\n", encoding="utf-8")
        (signature := Path(folder, "signature")).write_text(approval.signature + "\n", "utf-8")
        arguments = ("-f", str(listing), "-I", approval.approved_by, "-s", str(signature))
        if not _ssh_keygen(approval, "verify", *arguments).returncode:
            return None
    return f"was edited after signing, or its key is not theirs in {allowed_signers.name}."


def _ssh_keygen(
    approval: Approval, action: str, *arguments: str
) -> subprocess.CompletedProcess[str]:
    call = ["ssh-keygen", "-Y", action, "-n", NAMESPACE, *arguments]
    try:
        return subprocess.run(
            call, input=approval.digest, capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        raise ImpactError("Signed approvals need ssh-keygen, from OpenSSH 8.1 or later.") from None
