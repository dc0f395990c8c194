"""One module for each command. It has `HELP`, `configure(parser)` and `run(args)`."""
