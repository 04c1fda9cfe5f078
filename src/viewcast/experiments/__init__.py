"""Variants × seeds × datasets, trained and scored alike. The leaderboard is one of these."""
