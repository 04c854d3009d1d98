import random

import pytest

from bayplan.api.errors import InputError
from bayplan.api.selector_syntax import parse_selector

LABELS = {"pool": "batch", "example.com/cores": "8", "spot": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("pool=batch", True),
        ("pool == batch", True),
        ("pool!=batch", False),
        ("zone!=a", True),
        ("pool in (web, batch),spot", True),
        ("pool notin(web,batch)", False),
        ("spot=", True),
        ("spot in ()", True),
        ("! spot", False),
        ("example.com/cores>4, example.com/cores<9", True),
        ("pool>4", False),
        ("in", False),
    ],
)
def test_kubectls_forms(text, matches):
    assert parse_selector(text).matches(LABELS) == matches


@pytest.mark.parametrize(
    "text", ["", " ", "a,", "a=b=c", "a in b", "a in (b", "a=(b)", "!a=b", "a b", "a>x", "a=ü", "-a", "a" * 5000]
)
def test_what_kubectl_would_not_read_is_refused(text):
    with pytest.raises(InputError, match="the selector"):
        parse_selector(text)


def test_any_text_is_refused_or_means_the_same_when_written_back():
    pieces = ["a", "b.c/d", "7", "-", " ", ",", "=", "!", "!=", "<", ">", "(", ")", " in ", " notin (", "\n", "\0", "é"]
    rng, accepted = random.Random(1), 0
    for _ in range(20_000):
        text = "".join(rng.choices(pieces, [6, 3, 3, *[1] * 15], k=rng.randrange(9)))
        try:
            selector = parse_selector(text)
        except InputError:
            continue
        accepted += 1
        assert parse_selector(str(selector)) == selector, text

    assert 1000 < accepted < 19_000
