import subprocess
import sys

import pytest

# With a quarter of a gigabyte to spare, a refusal that came after the work would be a MemoryError.
SCRIPT = """
import resource, struct, sys, zipfile, zlib
from pathlib import Path
import numpy as np, pytest
import stainsight as ss

folder, small = Path(sys.argv[1]), np.zeros((2000, 2000, 3), np.uint8)
def chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 90_000, 90_000, 8, 2, 0, 0, 0))
(folder / "a.png").write_bytes(b"\\x89PNG\\r\\n\\x1a\\n" + header + chunk(b"IDAT"))
with (folder / "a.geojson").open("wb") as file:
    file.truncate(2**29)
with zipfile.ZipFile(folder / "a.model", "w") as archive:
    archive.writestr("info.json", "{}")
    archive.filelist[0].file_size = 2**33
huge = np.broadcast_to(small[0, 0], (10**5, 10**5, 3))
refusals = [
    (ss.separate, huge),
    (ss.read_image, folder / "a.png"),
    (ss.read_mask, folder / "a.png"),
    (ss.read_annotations, folder / "a.geojson"),
    (ss.load_model, folder / "a.model"),
    (ss.Annotations(()).rasterize, huge.shape[:2]),
    (np.asarray, ss.Slide([huge])),
]
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
for call, *arguments in refusals:
    with pytest.raises(ss.StainsightError, match="limit|unpacks to over"):
        call(*arguments)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_each_limit_refuses_under_a_cap_on_memory(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], check=True)
