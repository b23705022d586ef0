"""Parses an event's bytes into typed fields, within limits."""
