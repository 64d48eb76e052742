"""The HTML report: a single self-contained page."""

from importlib.resources import files

import jinja2

from icuboost.report.page.blocks import Page


def has_report_header(prefix: bytes) -> bool:
    return b'<meta name="generator" content="icuboost">' in prefix


def render_page(page: Page) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style = files(__name__).joinpath("page.css").read_text(encoding="utf-8")
    return environment.get_template("page.html.j2").render(page=page, style=style)
