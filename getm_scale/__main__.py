import sys

from getm_scale.cli import main

sys.exit(main())
