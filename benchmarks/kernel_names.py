"""Times classify_all on 50,000 distinct names: the tests' names, with a serial number in one of three places."""

import re
import time
from pathlib import Path

from traceanalyzer.names import classify_all

COUNT = 50_000
PLACES = {"after the name": r"$", "after the function": r"(?<=\w)(?=[<(]|$)", "in the template": r"(?=[,>]|$)"}


def main() -> None:
    lines = (Path(__file__).parents[1] / "tests" / "names" / "names.txt").read_text(encoding="utf-8").splitlines()
    names = [line for line in lines if line and not line.startswith(("#", "[", "_Z"))]
    for place, pattern in PLACES.items():
        distinct = [re.sub(pattern, f"_{n}", names[n % len(names)], count=1) for n in range(COUNT)]
        start_s = time.process_time()
        classify_all(distinct)
        print(f"{place:20}{time.process_time() - start_s:.2f} s of CPU")


if __name__ == "__main__":
    main()
