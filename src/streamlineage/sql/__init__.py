"""Lineage from SQL text, free of I/O. sqlglot parses, and these modules follow the tree.

sqlglot's own lineage is not used because it follows only the values of one query's columns: it does not tell filters,
joins or masking, follow writes and temporary tables through a script, give a reason for what it could not resolve, or
bound its work.
"""

import os
import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from importlib.util import find_spec


def _prefer_sqlglots_source() -> None:
    """Makes Python import sqlglot from its source files.

    The accelerator `sqlglotc` puts compiled modules beside sqlglot's, and their parser cannot count its work.
    """
    spec = find_spec("sqlglot")
    for root in (spec and spec.submodule_search_locations) or ():
        for part in ("", "dialects", "expressions", "generators", "optimizer", "parsers", "typing"):
            folder = os.path.join(root, part) if part else root
            sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))


_prefer_sqlglots_source()
