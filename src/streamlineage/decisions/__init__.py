"""Answers to the four decisions. They are free of I/O, and made of what JSON can hold."""
