"""The `ascjax` command."""
