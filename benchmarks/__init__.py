"""Times cellc against its peers: `python -m benchmarks --help`."""
