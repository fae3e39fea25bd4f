"""Measures hlod beside XLA in the same run. Prints Markdown tables and saves them as JSON."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

import sections
from applications_section import applications
from chart import compile_chart
from growth_section import growth
from plugin_section import plugin
from private_daemon import Json
from programs import KERNELS, MODELS, Programs
from remote_section import remote
from sections import Bench, Rows

BUILD = Path(__file__).resolve().parents[2] / "build"
SECTIONS = sections.SECTIONS | {
    "applications": applications,
    "remote": remote,
    "plugin": plugin,
    "growth": growth,
}


def cell(value: object) -> str:
    if isinstance(value, float):
        if 0 < value < 0.01:
            return f"{value:.1e}"
        return f"{value:,.{0 if value >= 100 or value == 0 else 1 if value >= 10 else 2}f}"
    return str(value).partition("\n")[0]


def table(rows: Rows) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([cell(row.get(column, "")) for column in columns] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def machine() -> Json:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": found[1] if found else None,
        "cores": len(os.sched_getaffinity(0)),
        "load": round(os.getloadavg()[0], 2),
    }


def parse_options() -> argparse.Namespace:
    everything = [*KERNELS, *MODELS]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(everything)}")
    parser.add_argument(
        "--section",
        action="append",
        choices=[*SECTIONS, "all"],
        help="may be repeated; the default is compile and estimates",
    )
    parser.add_argument(
        "--subject",
        default="gpt2_train",
        choices=everything,
        metavar="NAME",
        help="the program for edit, memory, latency, reader and remote (default: %(default)s)",
    )
    parser.add_argument("--repeat", type=int, default=3, help="hlod's times are medians of so many")
    parser.add_argument("--json", type=Path, default=BUILD / "bench/results.json", metavar="FILE")
    parser.add_argument("--bin", type=Path, default=BUILD / "bin", help="the binaries to measure")
    parser.add_argument("--xla-python", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(everything):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    options.names = options.names or everything
    if not options.section or "all" in options.section:
        options.section = list(SECTIONS) if options.section else ["compile", "estimates"]
    return options


def main() -> int:
    options = parse_options()
    programs = Programs(options.xla_python, BUILD / "bench")
    bench = Bench(options.bin, programs, options.names, options.subject, options.repeat)
    results: Json = {"machine": machine(), "sections": {}}
    print(", ".join(f"{key}: {value}" for key, value in results["machine"].items()))
    for name in options.section:
        print(f"\n{name}: {SECTIONS[name].__doc__}\n", flush=True)
        try:
            rows = SECTIONS[name](bench)
        except RuntimeError as error:
            rows = [{"name": name, "error": str(error)}]
        results["sections"][name] = rows
        print(table(rows), flush=True)
    options.json.write_text(json.dumps(results, indent=2) + "\n")
    if compiled := results["sections"].get("compile"):
        options.json.with_name("compile-time.svg").write_text(compile_chart(compiled))
    print(f"\nSaved as {options.json}")
    return int(any("error" in row for rows in results["sections"].values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
