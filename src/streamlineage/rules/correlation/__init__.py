"""Folds that compare the events of several jobs or runs under a key of their own, and send signals to the jobs."""
