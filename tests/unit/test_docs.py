import re

from shorttail.api.conditions import Reason
from tests.support.cluster import ROOT


def test_every_reason_has_its_entry_and_no_entry_is_left_over():
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/reasons.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(Reason)


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
