"""The current graph in standard forms: W3C PROV-O, DCAT 3 and OpenLineage job events."""
