"""How fast hidet-vm is."""
