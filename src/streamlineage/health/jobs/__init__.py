"""What the records say of each job, and which jobs a person means. The other folders here build on it."""
