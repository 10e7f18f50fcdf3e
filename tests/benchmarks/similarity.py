"""How often the semantic cache hits on a paraphrase, and on a question that only looks like one."""

from pathlib import Path

from shorttail.api.frontdoor import Behaviour
from shorttail.frontdoor.embedding import Embedder
from shorttail.frontdoor.keys import particulars

THRESHOLDS = (0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)


def main():
    _, heading, *lines = (
        Path(__file__).with_name("questions.txt").read_text(encoding="utf-8").splitlines()
    )
    embed = Embedder(Behaviour().embedding_model).embed
    rows = [
        [
            (float(embed(first) @ embed(other)), particulars(first) == particulars(other))
            for other in others
        ]
        for first, *others in (line.split("|") for line in lines)
    ]
    print(f"Hits out of {len(rows)}, and in brackets by similarity alone")
    print("threshold", *heading.split("|")[1:], sep=" | ")
    for threshold in THRESHOLDS:
        columns = (
            [alike for score, alike in column if score >= threshold]
            for column in zip(*rows, strict=True)
        )
        print(threshold, *(f"{sum(near)} ({len(near)})" for near in columns), sep=" | ")


if __name__ == "__main__":
    main()
