import sys
from pathlib import Path

if __name__ == "__main__":
    # Run as a folder, this file has no package until the repository's root is on the path.
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    from tools.bench.cli import main

    sys.exit(main())
