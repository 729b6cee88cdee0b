#!/usr/bin/env python3
"""The time, memory and page of `gpuseat report` for 64 nodes of 8 GPUs, from an hour to a day."""

import sys
import tempfile
from pathlib import Path

from common import GPUSEAT, ROOT, output, seconds_of

for hours in (1, 6, 24):
    with tempfile.TemporaryDirectory() as directory:
        output([sys.executable, ROOT / "scripts/make_recordings.py", directory, "--hours", hours])
        files = list(Path(directory).iterdir())
        reading = seconds_of(["md5sum", *files])
        peak = Path(directory, "peak")
        seconds = seconds_of(["/usr/bin/time", "-f%M", "-o", peak, GPUSEAT, "report", directory])
        print(
            f"{hours:2} h, {sum(file.stat().st_size for file in files) / 1e6:4.0f} MB of recordings: "
            f"{seconds:.1f} s ({seconds / reading:.1f} x md5sum), "
            f"{int(peak.read_text()) / 1e3:.0f} MB of memory, "
            f"a page of {Path(directory, 'report.html').stat().st_size / 1e6:.1f} MB"
        )
