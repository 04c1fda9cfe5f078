"""Manifests, and the choice of rungs and plans."""
