"""One reader for each family of formats. It parses a header, and decodes only on request."""
