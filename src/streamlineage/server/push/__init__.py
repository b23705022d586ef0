"""Events that are pushed over HTTP."""
