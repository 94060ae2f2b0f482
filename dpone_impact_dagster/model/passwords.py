"""Hiding a password in text that quotes a URL or a connection string."""

import re

# One slash is what is left of two once a URL has been taken for a path.
_IN_URL = re.compile(r"(:/+[^\s:/]*:)\S*(?=@)")
_AS_SETTING = re.compile(r"(?i)(\b(?:password|pwd)(?:\s*=\s*|:))(?:'[^']*'|\S+)")


def hide_passwords(text: str) -> str:
    return _AS_SETTING.sub(r"\1***", _IN_URL.sub(r"\1***", text))
