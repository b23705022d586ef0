"""What the server measures on timers."""
