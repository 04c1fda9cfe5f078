"""One reader for each kind of manifest."""
