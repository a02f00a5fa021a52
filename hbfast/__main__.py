from hbfast.cli.main import main

raise SystemExit(main())
