"""One HTML file that needs no script, font or network. Every function escapes its text."""

from collections.abc import Iterable, Sequence
from html import escape

_STYLE = """
body { font: 15px/1.5 sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em; color: #222;
  background: white; overflow-wrap: anywhere }
h1 { font-size: 1.6em; line-height: 1.2 }
h2 { font-size: 1.2em; margin-top: 2em }
.lead { font-size: 1.15em }
.note { color: #555 }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(9em, 1fr)); gap: .6em }
dl div { background: #f3f5f7; border-radius: 6px; padding: .6em .9em }
dt { color: #555 }
dd { margin: 0; font-size: 1.5em; font-weight: bold }
table { border-collapse: collapse; width: 100% }
th, td { padding: .3em .6em; border-bottom: 1px solid #e5e5e5; text-align: left;
  vertical-align: top }
th, .figure { overflow-wrap: normal }
td { white-space: pre-line }
.figure { text-align: right; font-variant-numeric: tabular-nums }
.marked { font-weight: bold }
figure { margin: 2em 0 }
figcaption span { display: inline-block; margin-right: 1.2em; font-size: .9em }
figcaption i { display: inline-block; width: .7em; height: .7em; margin-right: .35em }
@media (max-width: 640px) {
  thead, .minor, tr td:empty, tr td.figure:empty { display: none }
  tr { display: block; padding: .5em 0; border-bottom: 1px solid #ccc }
  td, td.figure { display: grid; grid-template-columns: 9em 1fr; gap: .5em; border: 0; padding: 0;
    text-align: left }
  td::before { content: attr(data-heading); color: #555; font-weight: normal }
}
"""


def page(title: str, *parts: str) -> str:
    """`parts` are HTML."""
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
    )
    return "\n".join((*head, f"<h1>{escape(title)}</h1>", *parts, "</html>\n"))


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def lead(text: str) -> str:
    return f'<p class="lead">{escape(text)}</p>'


def notes(texts: Iterable[str]) -> str:
    return "\n".join(f'<p class="note">{escape(text)}</p>' for text in texts)


def tiles(figures: Iterable[tuple[str, str]]) -> str:
    each = (f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in figures)
    return f"<dl>{''.join(each)}</dl>"


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    text_columns: int = 2,
    marked: Sequence[int] = (),
) -> str:
    """On a phone, each row becomes a block with the headings down its side."""
    kinds = [' class="figure"' * (at >= text_columns) for at in range(len(headings))]
    columns = list(zip(kinds, map(escape, headings), strict=True))
    lines = [f"<table><thead><tr>{''.join(f'<th{k}>{h}</th>' for k, h in columns)}</tr></thead>"]
    for number, row in enumerate(rows):
        cells = (
            f'<td{kind} data-heading="{name}">{escape(cell)}</td>'
            for (kind, name), cell in zip(columns, row, strict=True)
        )
        opening = '<tr class="marked">' if number in marked else "<tr>"
        lines.append(f"{opening}{''.join(cells)}</tr>")
    return "\n".join((*lines, "</table>"))
