"""python -m nmmr."""

from nmmr.cli.main import main

raise SystemExit(main())
