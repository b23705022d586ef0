"""Where declarations and runs disagree."""
