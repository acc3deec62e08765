"""The `dgdn` command, a file per subcommand."""
