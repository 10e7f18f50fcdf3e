import pytest

from shorttail.observe.selectors import matches

LABELS = {"example.com/name": "llama", "index": "0", "in": ""}


@pytest.mark.parametrize(
    ("selector", "holds"),
    [
        ("example.com/name=llama,index=0", True),
        ("example.com/name=llama,index=1", False),
        ("example.com/name=llam", False),
        ("index==0,role!=worker", True),
        ("index!=0", False),
        ("index in (0,1),example.com/name notin (a, b)", True),
        ("index in (1,2),example.com/name", False),
        ("index,!role,in=", True),
        ("!index", False),
        ("role", False),
    ],
)
def test_every_form_that_kubernetes_writes(selector, holds):
    assert matches(selector, LABELS) == holds
