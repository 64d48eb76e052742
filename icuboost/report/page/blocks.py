"""The block types of a page. All fields are plain text, which the template escapes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: str
    role: str = ""  # "lead", "aside" or "caution"


@dataclass(frozen=True)
class BulletList:
    kind: ClassVar[str] = "bullets"
    items: Sequence[str]


@dataclass(frozen=True)
class CodeBlock:
    kind: ClassVar[str] = "code"
    text: str


@dataclass(frozen=True)
class HtmlImage:
    kind: ClassVar[str] = "image"
    caption: str
    source: str  # a data URI


@dataclass(frozen=True)
class TableCell:
    text: str
    interval: str = ""


@dataclass(frozen=True)
class HtmlTable:
    kind: ClassVar[str] = "table"
    title: str
    headings: Sequence[str]
    numeric: Sequence[bool]  # for each column
    rows: Sequence[Sequence[TableCell]]
    footnote: str = ""


@dataclass(frozen=True)
class MetricTile:
    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True)
class MetricTiles:
    kind: ClassVar[str] = "tiles"
    tiles: Sequence[MetricTile]


@dataclass(frozen=True)
class FlowchartStep:
    """The count that remains at one step of the cohort flow, and the exclusions that follow it."""

    remaining: str
    exclusions: Sequence[str] = ()


@dataclass(frozen=True)
class Flowchart:
    kind: ClassVar[str] = "flow"
    steps: Sequence[FlowchartStep]


@dataclass(frozen=True)
class Section:
    kind: ClassVar[str] = "section"
    title: str
    blocks: Sequence[Block]


type Block = Paragraph | BulletList | CodeBlock | HtmlImage | HtmlTable | MetricTiles | Flowchart | Section


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    warnings: Sequence[str]
    sections: Sequence[Section]
    row_level: bool


def build_section(title: str, blocks: Iterable[Block], introduction: str = "") -> list[Section]:
    """Return a list of one section, or an empty list if `blocks` is empty."""
    content = list(blocks)
    introduction_blocks = [Paragraph(introduction)] if introduction else []
    return [Section(title, [*introduction_blocks, *content])] if content else []


def build_bullet_list(items: Iterable[str]) -> list[Block]:
    unique_items = list(dict.fromkeys(items))
    return [BulletList(unique_items)] if unique_items else []
