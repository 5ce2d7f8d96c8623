"""A chart's text, with its mathematics between dollars, as the HTML that both a browser and plotly.js understand."""

import html
import re

from markupsafe import Markup

_SYMBOLS = {
    "Vert": "‖",
    "mid": "| ",
    "int": "∫ ",
    "times": "×",
    "mu": "μ",
    "nu": "ν",
    "pi": "π",
    ",": "\u2009",
}
_TOKEN = re.compile(r"\\mathrm\{(?P<upright>\w+)\}|\\(?P<symbol>[A-Za-z]+|,) ?|(?P<letter>[A-Za-z])|(?P<other>[-<>&])")
_SCRIPT = re.compile(r"([_^])(?:\{([^{}]*)\}|(<i>.</i>|.))")


def markup(text: str) -> Markup:
    """Outside the dollars it is a user's text, and is escaped."""
    parts = re.split(r"(?<!\\)\$", text)
    plain = (html.escape(part.replace(r"\$", "$"), quote=False) for part in parts[::2])
    formulas = [*map(_formula, parts[1::2]), ""]
    return Markup("".join(words + formula for words, formula in zip(plain, formulas, strict=False)))


def plain(text: str) -> str:
    """For a file's name or a column's."""
    return markup(text).replace(Markup("<sub>"), "_").striptags()


def _formula(tex: str) -> str:
    def token(found: re.Match[str]) -> str:
        if found["letter"]:
            return f"<i>{found['letter']}</i>"
        if found["other"]:
            return html.escape(found["other"]).replace("-", "−")
        return found["upright"] or _SYMBOLS[found["symbol"]]

    def script(found: re.Match[str]) -> str:
        tag, content = "sub" if found[1] == "_" else "sup", found[2] or found[3]
        return content if content == "*" else f"<{tag}>{content}</{tag}>"

    return _SCRIPT.sub(script, _TOKEN.sub(token, tex))
