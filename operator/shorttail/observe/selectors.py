"""Label selectors in the form that a /scale subresource gives them: `a=b,c in (d,e),!f`."""

import re
from collections.abc import Mapping

_TERM = re.compile(
    r"(?P<absent>!?)(?P<key>[^\s,=!()]+)"
    r"(?:\s*(?P<sign>!=|==?)\s*(?P<value>[^\s,]*)|\s+(?P<word>in|notin)\s*\((?P<values>[^)]*)\))?"
)


def matches(selector: str, labels: Mapping[str, str]) -> bool:
    return all(_holds(term, labels) for term in _TERM.finditer(selector))


def _holds(term: re.Match[str], labels: Mapping[str, str]) -> bool:
    value = labels.get(term["key"])
    if term["sign"]:
        return (value == term["value"]) != (term["sign"] == "!=")
    if term["word"]:
        listed = [each.strip() for each in term["values"].split(",")]
        return (value in listed) != (term["word"] == "notin")
    return (value is None) == bool(term["absent"])
