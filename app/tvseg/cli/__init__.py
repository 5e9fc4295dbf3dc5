"""The subcommands of `tvseg`, which `tvseg.cli.main` lists."""

import os

# Must precede NumPy's import. `tvseg.core.threads` assigns the cores; idle BLAS threads would spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# pydantic would read the metadata of every installed package to find plug-ins.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
