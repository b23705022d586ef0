"""Reads files of events, and writes and checks backups."""
