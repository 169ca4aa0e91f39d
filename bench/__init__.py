"""Programs that time and check full-size models. Run one from the root with `python3 -m`."""
