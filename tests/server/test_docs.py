"""The reference pages name every key, route, code and metric that there is, and no other."""

import re
import tomllib
from pathlib import Path

from landlordd.server.metrics import scrape
from landlordd.spec.base import parse
from landlordd.spec.errors import ERRORS_BY_CODE
from landlordd.spec.settings import Ceilings, Settings
from tests.support.users import Office

DOCS = Path(__file__).parents[2] / "docs"


def first_column(page, heading):
    """What stands in backticks there, in the table under a heading."""
    section = (DOCS / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {name for cell in re.findall(r"^\|(.*?)\|", section, re.MULTILINE) for name in re.findall("`(.*?)`", cell)}


def test_every_setting_is_listed():
    assert first_column("settings.md", "Keys") == set(Settings.known_keys())
    assert first_column("settings.md", "Ceilings") == {f"ceilings.{key}" for key in Ceilings.known_keys()}


def test_the_examples_of_settings_are_valid():
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "settings.md").read_text(), re.DOTALL)
    personal, shared, quotas, ceilings = (parse(Settings, tomllib.loads(text)) for text in examples)

    assert personal.defaults.budget.max_dollars == 5
    assert shared.socket_group == "developers"
    assert quotas.quotas["default"] == 25
    assert ceilings.ceilings.budget.max_dollars == 50


async def test_every_route_code_and_metric_is_listed(rig):
    paths = (await Office.open(rig)).app.openapi()["paths"]
    routes = {f"{method.upper()} {path.removeprefix('/v1')}" for path in paths for method in paths[path]}
    metrics = re.findall(r"# TYPE (landlord_\w+)", (await scrape(rig.engine)).decode())

    assert first_column("api.md", "Routes") == routes
    assert first_column("api.md", "Errors") == ERRORS_BY_CODE.keys()
    assert first_column("api.md", "Monitoring") == {*metrics, "process_*"}
