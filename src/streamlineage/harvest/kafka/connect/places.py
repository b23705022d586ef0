"""The files and folders that connectors name."""

import re

from streamlineage.reading.engines.connectors import Configuration
from streamlineage.records.decoded import Name

_BUCKET = re.compile(r"[\w.-]+")


def local_file(config: Configuration) -> Name | None:
    """Returns the file of a file connector. Without one, it uses the worker's standard input or output."""
    path = config.get("file", "")
    return ("file", path) if path and "${" not in path else None


def s3_folder(config: Configuration, topic: str = "") -> Name | None:
    """Returns the folder in which Confluent's S3 connectors keep a topic, or all topics."""
    bucket, folder = config.get("s3.bucket.name", ""), config.get("topics.dir", "topics").strip("/")
    if not _BUCKET.fullmatch(bucket) or "${" in folder:
        return None
    return f"s3://{bucket}", config.get("directory.delim", "/").join(filter(None, [folder, topic])) or "/"
