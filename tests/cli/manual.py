"""Following a page of the manual as it is written, with the steps cut down."""

import re
import shlex
import subprocess
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
STEPS = 30


def blocks(page, *headings):
    """Return the language and the code of each block under these headings, of which the first is ""."""
    parts = ["", *re.split(r"^## (.*)\n", (DOCS / page).read_text("utf-8"), flags=re.MULTILINE)]
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    text = "".join(sections[heading] for heading in headings)
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shortened(text):
    return re.sub(r"--steps [1-9]\d*|--time \w+", f"--steps {STEPS}", text)


def follow(command, page, *headings, may_warn=False):
    """Run the blocks under these headings. Return what the commands printed, and the Python's names."""
    printed, names, variables = "", {}, {}
    for language, block in blocks(page, *headings):
        if language == "python":
            exec(block, names)
            continue
        for line in block.replace("\\\n", "").splitlines():
            line = re.sub(r"\$(\w+)", lambda match: variables[match[1]], line)
            if assignment := re.fullmatch(r'(\w+)="(.*)"', line):
                variables[assignment[1]] = assignment[2]
            elif line.startswith("nbocl "):
                outcome = command(*shlex.split(shortened(line))[1:])
                assert outcome.status == 0, f"{line}\n{outcome.err}"
                assert may_warn or "warning" not in outcome.err, f"{line}\n{outcome.err}"
                printed += outcome.out
            else:
                done = subprocess.run(line, shell=True, capture_output=True, encoding="latin-1")
                assert done.returncode == 0, f"{line}\n{done.stderr}"
    return printed, names
