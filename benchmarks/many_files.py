"""A folder of small CSV files into a keyed table, against the same rows in one file.

python -m benchmarks.many_files
"""

import sys
from itertools import islice

from benchmarks.harness import LAKEMARK, arguments, project, repeated, scratch, totals
from benchmarks.shapes import generate


def timed(label, folder, incoming, rows, times):
    """The files stay outside `folder`, since a copy of them would look touched."""
    project(folder, {"type": "files", "path": str(incoming)}, items={"object": "*.csv", "key": ["id"]})
    timing = repeated([*LAKEMARK, "run"], folder, times)
    stored = int(totals(folder / "lake/items", "netwr")[0])
    if stored != rows:
        sys.exit(f"{label}: {stored:,} rows are stored, not {rows:,}.")
    print(f"{label:28} {timing}", flush=True)


def main(options):
    each = options.rows // options.files
    rows = each * options.files
    with scratch() as folder:
        whole, parts = folder / "whole", folder / "parts"
        whole.mkdir()
        parts.mkdir()
        generate(whole / "items.csv", rows)
        with (whole / "items.csv").open() as lines:
            header = next(lines)
            for number in range(options.files):
                (parts / f"{number:06}.csv").write_text(header + "".join(islice(lines, each)))
        timed("first load, one file", folder / "one", whole, rows, options.repeat)
        timed(f"first load, {options.files:,} files", folder / "many", parts, rows, options.repeat)
        timed("idle run", folder / "many", parts, rows, options.repeat)
        generate(parts / "new.csv", rows + each, where=f"i > {rows}")
        timed("one new file", folder / "many", parts, rows + each, options.repeat)


if __name__ == "__main__":
    parser = arguments(__doc__, rows=200_000)
    parser.add_argument("--files", type=int, default=10_000)
    main(parser.parse_args())
