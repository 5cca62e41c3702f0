"""Run the Python of another platform on this checkout: `python tools/platforms arm -m pytest`.

The first use downloads that Python and its packages into `NGRAPH_PLATFORMS_DIR`, by default a
folder in the virtual environment. That is done again when the dependencies change.
"""

import argparse
import os
import sys
from pathlib import Path

from tools.platforms import arm, packages, windows

PLATFORMS = {"arm": arm, "windows": windows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="what that Python is given")
    options = parser.parse_args()

    home = Path(os.environ.get("NGRAPH_PLATFORMS_DIR") or Path(sys.prefix, "platforms"))
    platform, folder = PLATFORMS[options.platform], home.resolve() / options.platform
    ready, wanted = folder / "ready", packages.requirements()
    if not ready.exists() or ready.read_text("utf-8") != wanted:
        platform.set_up(folder)
        ready.write_text(wanted, "utf-8")
    return platform.run(folder, options.arguments)
