"""Sums of where a video's earlier viewers looked, and catalogues of them."""
