"""Steps applied to the result of any method: enforcing options, refining and upsampling."""
