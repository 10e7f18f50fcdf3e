"""Draws the README's picture: `shorttail status` in the tutorial's incident. Run in the sandbox."""

import io
import json
import re
import subprocess
from pathlib import Path

from rich.console import Console

from shorttail.cli import drawing

ROOT = Path(__file__).parents[1]
# Rich's own template loads a font from the network.
SVG = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px; white-space: pre }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def main() -> None:
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    steps = tutorial[tutorial.index("## 3.") : tutorial.index("Now end the fault")]
    script = "".join(re.findall(r"```sh\n(.*?)```", steps, re.DOTALL))
    quiet = f"trap 'kill %1' EXIT; {{\n{script}}} >&2; kubectl get aid chat -o json"
    found = subprocess.check_output(["bash", "-ec", quiet], cwd=ROOT)
    console = Console(file=io.StringIO(), record=True, width=112)
    console.print(drawing.draw([json.loads(found)]))
    picture = console.export_svg(title="shorttail status chat", code_format=SVG)
    (ROOT / "docs/status.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
