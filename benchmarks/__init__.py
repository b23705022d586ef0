"""Speed and memory, measured on real parts. Run `python -m benchmarks --help`."""
