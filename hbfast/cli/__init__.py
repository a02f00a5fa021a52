"""The `hbfast` command (docs/command-line.md). Results go to standard output, messages to standard error."""
