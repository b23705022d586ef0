"""Who may do what over HTTP. Nothing here does I/O or knows of a web framework."""
