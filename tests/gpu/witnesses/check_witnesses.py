"""Runs other compilers' kernels on the emulator, and holds forms.txt against what they executed."""

import argparse
import sys
from pathlib import Path

import cuda_witnesses
import triton_witnesses
import witness

SEEDS = (1, 2)


def claimed_forms() -> set[str]:
    """Those that the list gives no reason for, and so says to have a witness."""
    lines = Path(__file__).with_name("forms.txt").read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#") and " -- " not in line}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev witnesses", description=__doc__)
    parser.add_argument("--runner", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--forms", action="store_true", help="print the forms that were executed")
    parser.add_argument("only", nargs="?", default="", help="a part of the witnesses' names")
    options = parser.parse_args()

    witnesses = cuda_witnesses.witnesses() | triton_witnesses.witnesses()
    chosen = {name: make for name, make in witnesses.items() if options.only in name}
    executed: set[str] = set()
    failures = []
    for name, make in chosen.items():
        try:
            launch = make()
            for seed in SEEDS:
                executed |= witness.run(launch, options.runner, seed)
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    if not options.only:
        failures += [f"no witness executes `{form}`" for form in sorted(claimed_forms() - executed)]
    if options.forms:
        print(*sorted(executed), sep="\n")
    for failure in failures:
        print("FAILED", failure)
    print(f"{len(chosen)} witnesses executed {len(executed)} forms; {len(failures)} failures")
    return 1 if failures or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
