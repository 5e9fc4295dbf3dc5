"""Directory runs: find the inputs, name the outputs, run the jobs, and record what was written."""
