"""The public datasets' layouts and downloads, and the reader of any source of traces."""
