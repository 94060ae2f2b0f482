"""The example shop: writing it, serving it, and going through its story."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from dpone_impact_dagster.demo.shop_files import isolate, write_shop
from dpone_impact_dagster.model.errors import MissingExtraError

__all__ = ["run_demo", "write_shop"]


def run_demo(folder: Path, *, headless: bool, port: int, say: Callable[[str], None]) -> None:
    if not (headless or find_spec("dagster_webserver")):
        raise MissingExtraError("Dagster's UI", "demo")
    isolate()
    shop = write_shop(folder, say)
    if headless:
        from dpone_impact_dagster.demo.story import tell

        tell(shop, say)
    else:
        from dpone_impact_dagster.demo.server import serve

        serve(shop, port, say)
