"""Jobs that HTTP, the command line and Python share: options, pipeline, cost and execution."""
