"""Gets the assembler from NVIDIA's wheels as docs/install.md says, and compiles with it."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "docs"))

from pages import Page
from reader import Reader, installed


def main():
    place = "/opt/nvidia-wheels"
    steps = [step.text for step in Page("docs/install.md").steps() if place in step.text]
    script = [
        "python -m venv pip && PATH=~/pip/bin:$PATH",
        *(step.replace(place, "$HOME/wheels") for step in steps),
        "hloc doctor",
        "hloc compile model.hlo --target sm_80,sm_100",
    ]
    with installed() as system, Reader(system) as reader:
        if (settings := Path.home() / ".config/pip").exists():
            (reader.home / ".config/pip").symlink_to(settings)
        status, printed = reader.run("\n".join(script))
        assert status == 0 and f"in {reader.home}/wheels" in printed, printed
        print(printed)


if __name__ == "__main__":
    main()
