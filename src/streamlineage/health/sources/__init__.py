"""Where to learn what should have been reported: schedulers, and the files that people export from them."""
