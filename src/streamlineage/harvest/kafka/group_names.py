"""Tells from a consumer group's id which job it belongs to, if any."""

import re

_THROWAWAY = re.compile(
    r"""(?:console|perf)-consumer-\d+ | anonymous\..* | spark-kafka-(?:source|relation)-.*
    | _confluent-(?:ksql-.*transient_|controlcenter|monitoring).*
    | (?:KMOffsetCache|kafka-ui-|kafdrop-|kcat-|amazon\.msk\.canary).*""",
    re.VERBOSE,
)
_NO_VOWEL = "[bcdfghjklmnpqrstvwxz24-9]"
_RANDOM_END = re.compile(
    rf"""(?:^|[-_.:])
    (?: [0-9a-fA-F]{{8}}(?:[-_][0-9a-fA-F]{{4}}){{3}}[-_][0-9a-fA-F]{{12}}  # a UUID
      | (?=.*\d)(?=.*[a-fA-F])[0-9a-fA-F]{{6,}}                             # hexadecimal
      | \d{{10,}}                                                           # a time since 1970
      | {_NO_VOWEL}{{8,10}}-{_NO_VOWEL}{{5}}                                # the pod of a Kubernetes deployment
      | (?=(?:[a-zA-Z]*+\d++){{3}})[a-zA-Z0-9]{{8,}}                        # letters with digits in three places
    )\Z""",
    re.VERBOSE,
)


def job_of_group(group_id: str) -> str | None:
    """Returns the id without its random end, or None for a throwaway group.

    An end that a person may have chosen stays, such as `-v2`, `-17` or a date: joining two jobs would be worse.
    """
    if _THROWAWAY.fullmatch(group_id):
        return None
    while found := _RANDOM_END.search(group_id):
        group_id = group_id[: found.start()].rstrip("-_.:")
    return group_id or None
