import sys

from ngraph.cli.main import main

sys.exit(main())
