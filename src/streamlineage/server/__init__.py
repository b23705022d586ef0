"""`streamlineage serve`: a reader of the output topics that answers over HTTP."""
