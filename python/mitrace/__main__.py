import sys

from mitrace.cli.main import main

sys.exit(main())
