"""Printing a result in the format that was asked for."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

import msgspec

from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.model.documents import write_whole
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.report.page import Page, printable


class Output:
    """Wraps a command's work, so that standard output holds JSON even when it is refused."""

    def __init__(self, format: Format, file: Path | None = None, *, has_html: bool = False) -> None:
        if format == Format.HTML and not has_html:
            raise InputError("--format html is for plan and gate. Use text, json, md or table.")
        self.format, self.file = format, file
        self._shown = False

    def __enter__(self) -> "Output":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, ImpactError) and self.format == Format.JSON and not self._shown:
            finding = {"code": error.code, "message": str(error)}
            status = "blocked" if error.exit_code == 2 else "error"
            _print(
                as_json(
                    {
                        "status": status,
                        "blockers": [error.code],
                        "findings": {"blockers": [finding], "warnings": []},
                    }
                )
            )

    def show(
        self, document: object, page: Callable[[], Page], html: Callable[[], str] = str
    ) -> None:
        """Only the format that was asked for is built."""
        on_screen = None
        if self.format == Format.JSON:
            text = as_json(document)
        elif self.format == Format.HTML:
            text = html()
        elif self.format == Format.MD:
            from dpone_impact_dagster.report.markdown import as_markdown

            text = as_markdown(page())
        else:
            from dpone_impact_dagster.report.terminal import as_text

            built, ruled = page(), self.format == Format.TABLE
            text = as_text(built, ruled=ruled)
            if sys.stdout.isatty():
                on_screen = as_text(built, ruled=ruled, columns=shutil.get_terminal_size().columns)
        self.write(text, on_screen)

    def write(self, text: str, on_screen: str | None = None) -> None:
        if self.file:
            save(self.file, text)
        self._shown = True
        _print(on_screen or text)


def as_json(document: object) -> str:
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def save(path: Path, text: str) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")
        else:
            write_whole(Path(os.path.realpath(path)), text.encode())
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def refuse_to_overwrite(output: Path | None, *inputs: Path | None) -> None:
    if output and output.exists() and any(p and p.exists() and output.samefile(p) for p in inputs):
        raise InputError(f"--output {output} would overwrite a file that this command reads.")


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def at_terminal() -> bool:
    """Whether a person can be asked."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def show_on_stderr(page: Page) -> None:
    from dpone_impact_dagster.report.terminal import as_text

    print(as_text(page, columns=shutil.get_terminal_size().columns), file=sys.stderr)


def _print(text: str) -> None:
    if not hasattr(sys.stdout, "buffer"):
        sys.stdout.write(text)
        return
    # A pipe gets UTF-8 whatever the locale, as a file does.
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
