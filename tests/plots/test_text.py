"""Labels reach a page with their mathematics set, and users' text as text."""

import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meanfield.plots.page.text import markup, plain
from meanfield.plots.style import literal


@settings(derandomize=True, max_examples=200)
@given(st.text("$\\<>&_^{}%ab/ "))
def test_any_name_stays_text(name):
    page = str(markup(literal(name)))
    assert "<" not in page
    assert html.unescape(page) == name


@pytest.mark.parametrize(
    ("label", "page", "column"),
    [
        (r"$\Vert V_t - V^*\Vert_\mu$", "‖<i>V</i><sub><i>t</i></sub> − <i>V</i>*‖<sub>μ</sub>", "‖V_t − V*‖_μ"),
        ("$w_{12}$ < 3", "<i>w</i><sub>12</sub> &lt; 3", "w_12 < 3"),
    ],
)
def test_mathematics_is_set(label, page, column):
    assert (markup(label), plain(label)) == (page, column)
