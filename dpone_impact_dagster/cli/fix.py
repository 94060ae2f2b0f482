"""The `fix` command."""

from typing import Annotated

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import hints, opened
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, say
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import Listing, Page, Verbatim


def fix(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    manifest: flag.Manifest = None,
    write: Annotated[bool, typer.Option("--write", help="Apply the patch to the files.")] = False,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
) -> None:
    """Print the patch with which the dbt project absorbs a renamed column or table."""

    with Output(format) as out:
        known = hints(manifest, engine)
        gate, proposal = opened(flag.the_migration(migration, pack), environment, known)
        patch = gate.fix(proposal)
        diff, files, left = patch.diff(), patch.files, sorted(patch.left)
        if write:
            patch.write()
        headline = _headline(len(files), len(left), written=write)
        if format == Format.TEXT:
            # Standard output is the patch alone, to the byte, so that it can be piped.
            typer.echo(diff.encode(), nl=False)
            for place in left:
                say(f"{place.file}:{place.line}: {place.reason}")
            say(headline)
        else:
            document = {
                "schema_version": "dpone_impact.fix.v1",
                "status": "places_left" if left else "mended",
                "migration": proposal.name,
                "written": write,
                "files": files,
                "left": left,
                "diff": diff,
            }
            rows = [(f"{place.file}:{place.line}", place.reason) for place in left]
            blocks = (Verbatim("Patch", diff, "diff"), Listing("Left", ("Where", "Why"), rows))
            out.show(document, lambda: Page(headline, "bad" if left else "good", blocks=blocks))
    raise typer.Exit(2 if left else 0)


def _headline(files: int, left: int, *, written: bool) -> str:
    said = [f"Left {counted(left, 'place')} to mend by hand."] if left else []
    if files and written:
        said.append(f"Mended {counted(files, 'file')}. Run `dbt compile`, and plan again.")
    elif files:
        said.append(f"The patch mends {counted(files, 'file')}. Apply it with --write.")
    return " ".join(said) or "Nothing in the dbt project needs mending."
