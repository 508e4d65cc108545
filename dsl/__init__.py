"""The cell language: text in, a checked graph of streams out."""
