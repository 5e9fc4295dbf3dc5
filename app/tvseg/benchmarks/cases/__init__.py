"""The cases of the speed benchmark, one per module. `registry` lists them."""
