from tvseg.cli.main import main

raise SystemExit(main())
