"""Signing in with OpenID Connect: the provider's tokens, and the sessions of the web page."""
