"""What `instances` and `membranes` share: calibrate > predict maps > label their peaks."""
