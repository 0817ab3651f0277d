"""Text to syntax trees. One expression grammar covers every notation; `reader` gives it meaning.

A name may carry ``<template arguments>`` and ``(arguments)``, so C++ types, MLIR types, Python
calls and Triton attributes all have the same form. No rule backtracks over more than a token.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyparsing as pp

from tensor_layouts.notation.errors import MAX_LENGTH, MAX_NESTING, ParseError, error_at

__all__ = ["Node", "statements"]


@dataclass(frozen=True, slots=True)
class Node:
    """A token, a bracket (``kind`` is its opener) or a run of operators, at index ``at``."""

    kind: str
    at: int
    text: str = ""
    children: tuple[Node, ...] = ()


# The minus sign, and the full-width punctuation that East Asian keyboards type.
_LOOKALIKES = {0x2212: "-", **{0xFEE0 + ord(mark): mark for mark in "(),:;"}}
# Both are replaced by as many spaces, so that lines and columns stay true.
_BLANKS = re.compile(
    r"""
      [^\S\n] | [\ufeff\u200b] | \\(?=\r?\n)
    | ["'`\u2018\u2019\u201c\u201d]
    | \x1b\[[0-9;]*[mK]                                # a compiler's colours
    """,
    re.VERBOSE,
)
_NOISE = re.compile(
    r"""
      \#(?![^\W\d]) .* | (?:^|(?<=[;,(<>{}])) \ * // .*  # comments
    | /\* (?:(?!/\*)[\s\S])*? \*/                     # the lookahead keeps the scan linear
    | ^\ * [^\W\d]\w* \ *:                             # a label, as in "sA: (4,8):(1,4)"
      (?=\ *(?:(?:\([^:@*\n]*\)|_?\d+)\ *:|\w*ptr\[|Sw?<|ArithTuple|tensor<))
    | \b(?:const|constexpr|static|typename|struct|class|using|auto)\b (?=\s+(?!o\b)[^\W\d])
    | \( (?:(?:unsigned|long|int|u?int\d+_t|size_t)\ ?)+ \) (?=-?\d)  # the cast in C<(int)64>
    | \* (?=\s*>) | (?<=>) \ * &+                      # of C++ pointers and references
    """,
    re.VERBOSE | re.MULTILINE,
)
_WORD = r"[^\W\d]\w*"
_NAME = rf"(?:unsigned +|long +)*(?:[#!]|::)?{_WORD}(?:(?:::|\.){_WORD})*"
_TOKENS = {
    "pointer": r"\w*ptr\[\d+b\] *\((?:\w+|\(nil\))\)|0x[0-9a-fA-F]+@[a-z]+",
    "dimensions": r"(?:[1-9]\d*x)+(?:!tt\.ptr<[^<>]*>|\w+)",
    "number": r"(?:0x[0-9a-fA-F]+|(?:(?:cute::)?_[-m]?)?[0-9]+)[uUlL]{0,3}(?![\w.])(?:\{\})?",
    "unknown": r"\?(?:\{ *(?:i\d+)? *(?:div *= *[0-9]+)? *\})?",
}
_LOOSEST_FIRST = (("o", "∘", "_"), (":",), ("+", "-"), ("*", "/", "//", "%"), ("**",), ("@",))
_POWER = _LOOSEST_FIRST.index(("**",))


def statements(text: str) -> list[Node]:
    """The expressions and ``name = expression`` definitions that ``;`` or line breaks separate."""
    if len(text) > MAX_LENGTH:
        raise ParseError(f"the text is longer than the limit of {MAX_LENGTH} characters")
    plain = text.translate(_LOOKALIKES)
    for pattern in (_BLANKS, _NOISE):
        plain = pattern.sub(lambda found: re.sub(".", " ", found[0]), plain)
    if not plain.strip():
        raise error_at(text, 0, "expected a layout, found nothing")
    depth = 0
    for bracket in re.finditer(r"([(\[{<])|[)\]}>]", plain):
        depth += 1 if bracket[1] else -1
        if depth > MAX_NESTING:
            problem = f"brackets nest deeper than the limit of {MAX_NESTING} levels"
            raise error_at(text, bracket.start(), problem)
    try:
        return list(_STATEMENTS.parse_string(plain))
    except pp.ParseBaseException as failure:
        found = re.compile(r"\s*(\w{1,20}|\S)").match(plain, failure.loc)
        at = found.start(1) if found else len(plain.rstrip())
        expected = failure.msg.removeprefix("Expected ")
        seen = repr(found[1]) if found else "the end of the text"
        raise error_at(text, at, f"expected {expected}, found {seen}") from None


def _by_precedence(items: Sequence[Node], level: int = 0) -> Node:
    """Operands, signs and operators in a row, as a tree."""
    if len(items) == 1:
        return items[0]
    first = items[0]
    if first.kind == "sign" and level >= _POWER:
        return Node("sign", first.at, first.text, (_by_precedence(items[1:], level),))
    children, start = [], 0
    for index, item in enumerate(items):
        if item.kind == "operator" and item.text in _LOOSEST_FIRST[level]:
            children += [_by_precedence(items[start:index], level + 1), item]
            start = index + 1
    last = _by_precedence(items[start:], level + 1)
    return Node("run", first.at, _LOOSEST_FIRST[level][0], (*children, last)) if children else last


def _token(kind: str, pattern: str) -> pp.ParserElement:
    return pp.Regex(pattern).set_parse_action(lambda _, at, found: Node(kind, at, found[0]))


def _starts_line(text: str, at: int) -> bool:
    return text[:at].rstrip(" ").endswith("\n")


def _item(_: str, at: int, found: pp.ParseResults) -> Node:
    first, *rest = found
    if first.kind != "keyword":
        return _by_precedence([first, *rest])
    return Node("keyword", first.at, first.text.rstrip("= \n").split()[-1], (_by_precedence(rest),))


def _build() -> pp.ParserElement:
    item = pp.Forward()

    def bracket(opener: str, closer: str, *, same_line: bool = False) -> pp.ParserElement:
        start = _token(opener, re.escape(opener))
        if same_line:
            start.add_condition(lambda text, at, _: not _starts_line(text, at))
        at_end = pp.FollowedBy(closer)
        after = (_token("comma", ",") | at_end).set_name(f"',' or '{closer}'")
        more = ~pp.Regex(r"[)\]}>]|\Z")
        whole = (
            start - pp.ZeroOrMore(more + item - after) - pp.Suppress(closer).set_name(repr(closer))
        )
        return whole.set_parse_action(_bracketed)

    # A bracket on a new line opens the next layout; it does not call the name before it.
    arguments = pp.MatchFirst(bracket(*pair, same_line=True) for pair in ("()", "{}"))
    name = _token("name", _NAME) + pp.Opt(bracket("<", ">")) + pp.Opt(arguments)
    name.set_parse_action(lambda found: Node("name", found[0].at, found[0].text, (*found[1:],)))
    tokens = [_token(kind, pattern) for kind, pattern in _TOKENS.items()]
    groups = [bracket(*pair) for pair in ("()", "[]", "{}")]
    operand = pp.MatchFirst([groups[0], *tokens, name, *groups[1:]])
    operand.set_name("a number, a name or '('")
    sign = pp.Opt(_token("sign", r"[-+^]"))
    operator = _token("operator", r"\*\*|//|[-+*/%@:∘]|o(?!\w)|o(?=_?-?\d)|_(?=[a-z_]*ptr\[)")
    keyword = pp.Opt(_token("keyword", rf"(?:int +)?[#%]?{_WORD}\s*="))
    row = keyword + sign - operand + pp.ZeroOrMore(operator - sign + operand)
    item <<= row.set_parse_action(_item)
    new_line = pp.Empty().add_condition(lambda text, at, _: _starts_line(text, at))
    end = (pp.Regex(r";[;\s]*") | pp.StringEnd() | new_line).set_name("an operator or the end")
    statement = item - end.suppress()
    whole = (statement + pp.ZeroOrMore(~pp.StringEnd() + statement)).parse_with_tabs().streamline()
    # Matplotlib turns memoising on for every grammar, and that takes half as much stack again.
    for rule in whole.visit_all():  # type: ignore[no-untyped-call]
        rule._parse = rule._parseNoCache
    return whole


def _bracketed(found: pp.ParseResults) -> Node:
    """A bracket's items. Its text is "," if one follows the last of them."""
    opener, *inside = found
    trailing = "," if inside and inside[-1].kind == "comma" else ""
    return Node(opener.kind, opener.at, trailing, tuple(n for n in inside if n.kind != "comma"))


_STATEMENTS = _build()
