"""The `cellc` command."""
