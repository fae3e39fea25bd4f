"""Has builds with two releases of RocksDB take turns with one cache folder.

Each finds all that both have stored, whether a daemon was stopped or killed, and adds its own. In
the last turns the cache is too small, so each deletes and compacts among the other's files.
"""

import argparse
import os
import re
import signal
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))

from private_daemon import private_daemon

ROOT = Path(__file__).resolve().parents[2]
TURNS = 8
EACH_TURN = 300
ROOMY, TIGHT = "256M", "16M"


def module(number):
    """One result in fifty is large enough for a blob file."""
    size = 100_000 if number % 50 == 0 else 1_000
    return f"""ENTRY main {{
      index = s32[{size}] iota(), iota_dimension=0
      factor = s32[] constant({1_000_003 + number})
      factors = s32[{size}] broadcast(factor), dimensions={{}}
      ROOT product = s32[{size}] multiply(index, factors)
    }}"""


def release_that_wrote(cache):
    newest = max((cache / "store.db").glob("OPTIONS-*"))
    return re.search(r"rocksdb_version=(\S+)", newest.read_text())[1]


def take_turn(binaries, cache, limit, stored, expected, kill):
    """Checks the last `expected` of `stored`, and adds to it. Gives the daemon's statistics."""
    with (
        private_daemon(binaries, "--max-cache-size", limit, cache=cache) as daemon,
        daemon.connect() as client,
    ):
        for number in range(len(stored) - expected, len(stored)):
            found = client.call("evaluate", hlo=module(number), emit="proto")
            assert found["cache"] == "hit", f"{binaries} lacks result {number}"
            assert found["literal"] == stored[number], f"{binaries} has another result {number}"
        for _ in range(EACH_TURN):
            made = client.call("evaluate", hlo=module(len(stored)), emit="proto")
            assert made["cache"] == "miss"
            stored.append(made["literal"])
        stats = client.call("stats")
        if kill:
            os.kill(daemon.pid, signal.SIGKILL)
    assert not (cache / "store.db.corrupt").exists(), f"{binaries} set the database aside"
    return stats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--other-bin", type=Path, default=ROOT / "build-portable/bin")
    options = parser.parse_args()
    stored, releases = [], set()
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder)
        for turn in range(2 * TURNS):
            binaries = (options.bin, options.other_bin)[turn % 2].resolve()
            limit, expected = (ROOMY, len(stored)) if turn < TURNS else (TIGHT, EACH_TURN)
            stats = take_turn(binaries, cache, limit, stored, expected, kill=turn % 4 >= 2)
            releases.add(release := release_that_wrote(cache))
            print(f"RocksDB {release}: found {expected}, {stats['evicted']} evicted", flush=True)
    assert stats["evicted"] > 0
    assert len(releases) == 2, "the builds have one release: build/ must have Debian's toolchain"


if __name__ == "__main__":
    main()
