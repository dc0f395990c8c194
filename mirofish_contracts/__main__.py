from mirofish_contracts.cli import main

raise SystemExit(main())
