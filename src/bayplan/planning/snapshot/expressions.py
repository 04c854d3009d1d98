"""Renaming inside a device selector, so that it goes on selecting the same devices."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from bayplan.plugins.dynamic_resources.cel.source import tokenize

_FUNCTIONS_OF_VALUES = """
    has all exists exists_one existsOne filter map bind or orValue hasValue value of none optMap optFlatMap
    intersects equivalent bool double dyn int uint type min max sum quantity semver sign add sub isInteger asInteger
    asApproximateFloat compareTo isLessThan isGreaterThan major minor patch
"""
# These look inside a string, which a new name does not resemble.
_FUNCTIONS_OF_TEXT = """
    startsWith endsWith contains matches find findAll size charAt indexOf lastIndexOf lowerAscii upperAscii replace
    split substring trim join format reverse string isQuantity isSemver ip isIP cidr isCIDR containsIP containsCIDR
"""
_SURVIVING = frozenset(_FUNCTIONS_OF_VALUES.split())
_FUNCTIONS = _SURVIVING.union(_FUNCTIONS_OF_TEXT.split())
_KEYWORDS = frozenset({"device", "cel", "optional", "sets", "in", "null", "true", "false"})
_STRING = re.compile(r"""[bB]?[rR]?("{3}|'{3}|["'])(.*)\1""", re.DOTALL)
_NUMBER_OR_SIGN = re.compile(r"(\d*\.)?\d+([eE][+-]?\d+)?[uU]?|0[xX][0-9a-fA-F]+[uU]?|[-+*/%=!<>&|?:.,()\[\]{}]+", re.A)
_PARSERS_OF_TEXT = ("quantity", "semver", "int", "uint", "double", "bool")
_OPERATORS_ON_TEXT = ("<", "<=", ">", ">=", "+")


def renamed_expression(expression: str, rename: Callable[[str], str], rename_measure: Callable[[str], str]) -> str:
    """`rename_measure` is for what is parsed as a quantity or a version. Comments are dropped."""
    renamed = []
    for earlier, before, token, after in _in_context(expression):
        is_member = before == "." or (earlier, before) == (".", "?")
        if string := _STRING.fullmatch(token):
            is_measure = before == "(" and earlier in ("quantity", "semver")
            renamed.append(f'"{(rename_measure if is_measure else rename)(string[2])}"')
        elif (token in _FUNCTIONS and after == "(") or (token in _KEYWORDS and not is_member):
            renamed.append(token)
        else:
            renamed.append(token if _NUMBER_OR_SIGN.fullmatch(token) else rename(token))
    return re.sub(r" (?=[.,()\[\]])|(?<=[.(\[]) ", "", " ".join(renamed))


def survives_renaming(expression: str) -> bool:
    """Whether it only ever asks if two strings are equal."""
    for earlier, before, token, after in _in_context(expression):
        if after == "(" and token.isidentifier() and token not in _SURVIVING and token != "in":
            return False
        if before == "(" and earlier in _PARSERS_OF_TEXT and token.isidentifier():
            return False
        if _STRING.fullmatch(token) and ("\\" in token or before in _OPERATORS_ON_TEXT or after in _OPERATORS_ON_TEXT):
            return False
    return True


def _in_context(expression: str) -> Iterator[tuple[str, str, str, str]]:
    """Each token, after the two that precede it and before the next."""
    tokens = ["", "", *tokenize(expression), ""]
    return zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False)
