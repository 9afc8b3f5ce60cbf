"""One module per command. Each defines `run_command`, whose docstring is the help text."""
