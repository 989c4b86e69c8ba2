"""One module for each topic, each with `run(bench)`. See `benchmarks.harness.Bench`."""
