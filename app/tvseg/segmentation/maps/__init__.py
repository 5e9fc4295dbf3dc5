"""The model of `merge` at a fixed scale, for maps and slides. It uses local statistics only."""
