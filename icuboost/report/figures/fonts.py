"""Font resolution for user-supplied names in any script, for figures that are rasterised locally."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import pandas as pd
from matplotlib import font_manager

_DEFAULT_FAMILY = "DejaVu Sans"  # ships with Matplotlib


def resolve_fonts(frames: Sequence[pd.DataFrame]) -> tuple[list[pd.DataFrame], list[str]]:
    """Return `frames`, with text that lacks glyphs transliterated, and the font families to use."""
    texts = {
        value
        for frame in frames
        for _, column in frame.select_dtypes(["object", "string", "category"]).items()
        for value in column.unique()
        if isinstance(value, str)
    }
    families = {_DEFAULT_FAMILY: None}
    replacements: dict[str, str] = {}
    for text in sorted(texts):
        composed = unicodedata.normalize("NFC", " ".join(text.split()))
        character_families = [_find_family(character) for character in composed]
        families |= dict.fromkeys(filter(None, character_families))
        if not all(character_families):
            transliterated = _transliterate_text(composed)
            while (
                transliterated in texts or transliterated in replacements.values()
            ):  # homophones stay distinct
                transliterated += "′"
            replacements[text] = transliterated
        elif not text.isprintable():
            replacements[text] = composed
    if replacements:
        frames = [frame.astype(dict.fromkeys(frame.select_dtypes("category"), object)) for frame in frames]
        frames = [frame.replace(replacements) for frame in frames]
    return list(frames), list(families)


def _transliterate_text(text: str) -> str:
    from anyascii import anyascii

    characters = (
        character if _find_family(character) == _DEFAULT_FAMILY else anyascii(character) for character in text
    )
    return "".join(filter(str.isprintable, characters)) or "?"


@cache
def _find_family(character: str) -> str | None:
    """The first font family whose regular face has a glyph for the character."""
    for family in _list_families():
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if font_manager.get_font(path).get_char_index(ord(character)):
            return family
    return None


@cache
def _list_families() -> list[str]:
    """Exclude Matplotlib's bundled fonts: they are math fonts or placeholder-glyph fonts."""
    installed = {
        font.name
        for font in font_manager.fontManager.ttflist
        if "mpl-data" not in font.fname and (font.style, font.weight) == ("normal", 400)
        if not font.name.replace(" ", "").lstrip(".").startswith("LastResort")
    }
    return [_DEFAULT_FAMILY, *sorted(installed - {_DEFAULT_FAMILY})]
