"""Crawls a database's catalog through SQLAlchemy. No module here reads a row of a user's table."""
