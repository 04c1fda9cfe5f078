"""Players and policies, replayed over recorded networks."""
