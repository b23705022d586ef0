"""From an event's bytes to one small, normalised observation."""
