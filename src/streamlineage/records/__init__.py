"""What the output topics hold: models, keys and encodings."""
