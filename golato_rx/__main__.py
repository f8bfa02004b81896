"""`python -m golato_rx` is the command `golato`."""

from golato_rx.command import main

raise SystemExit(main())
