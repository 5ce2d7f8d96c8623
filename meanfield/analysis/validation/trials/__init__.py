"""Compare frames with their replays."""
