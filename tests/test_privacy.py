"""Nothing leaves the computer, and files that get passed on say nothing of it."""

import os
import subprocess
import sys


def test_the_first_click_leaves_nothing_for_onnxruntimes_maker(tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    # The assertion comes first, so that a fault here cannot send a report.
    program = (
        "import os, sys, stainsight as ss\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1' and 'onnxruntime' not in sys.modules\n"
        "ss.find_rois(ss.synthetic_field((128, 128)).rgb)\n"
        "assert 'onnxruntime' in sys.modules"
    )
    home = {"HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment | home, check=True)
    assert [path for path in tmp_path.rglob("*") if "microsoft" in str(path).lower()] == []
