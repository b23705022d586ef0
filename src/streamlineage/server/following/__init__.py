"""What the server knows: the output topics as they are followed, and a catalog of them for each set of grants."""
