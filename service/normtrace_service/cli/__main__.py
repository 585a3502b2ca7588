from normtrace_service.cli import main

raise SystemExit(main())
