"""Times cellc against its peers: `python -m benchmarks --help`."""

import os
import sys

# Both peers report their use over the network unless told otherwise before they are imported.
# Without its telemetry package, OpenVINO uses a silent stand-in of its own.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None
