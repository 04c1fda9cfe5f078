"""Many training runs, scored alike: the leaderboard."""
