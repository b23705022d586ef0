"""One spelling for each job and dataset."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache
from itertools import filterfalse
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from streamlineage.reading.problems import quoted
from streamlineage.reading.secrets import SECRET_NAME
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.limits import TooLargeError

GENERATION = 2
"""Rises with a release that names things otherwise, or keeps something from the first event on that others did not."""

DefaultRule = Literal["spelling", "credentials", "paths", "snowflake", "dbt", "spark"]

_SCHEMES = {"s3a": "s3", "s3n": "s3", "postgresql": "postgres"}
_AZURE = {"abfs", "abfss", "wasb", "wasbs"}
_OBJECT_STORES = {"s3", "gs"} | _AZURE
_STORES = {"file", "hdfs", "dbfs"} | _OBJECT_STORES
_SPARK_WRITE = re.compile(r"\.(?:adaptive_spark_plan|execute_insert_into_hadoop_fs_relation_command)(?=\.)")
# A password may hold `/`, `?` and `@`, so it ends at the last `@` before a query. A colon and digits alone are a port.
_LOGIN = re.compile(r"[^/?;:\[]*:(?!\d*(?:[/?;]|$))(?:(?![?;]\w+=).)*@|[^/?;]*@", re.DOTALL)
_NAMES_CACHED = 100_000
_LONGEST_CACHED = 400


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rewrite(_Section):
    pattern: re.Pattern[str]
    replacement: str
    namespace: str = "*"

    @model_validator(mode="after")
    def _replacement_fits(self) -> Self:
        try:
            self.pattern.sub(self.replacement, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"the replacement does not fit the pattern: {error}") from None
        return self


class NameSettings(_Section):
    disable: tuple[DefaultRule, ...] = ()
    namespace_aliases: dict[str, str] = {}
    case: dict[str, Literal["lower", "upper"]] = {}
    dataset_rewrites: tuple[Rewrite, ...] = ()
    job_rewrites: tuple[Rewrite, ...] = ()
    ignore_datasets: tuple[str, ...] = ()
    ignore_jobs: tuple[str, ...] = ()
    generation: int = Field(default=GENERATION, ge=1, le=GENERATION, exclude=True)
    """1 gives the first release's names. A graph in Kafka has its own, which wins, so the rules' digest omits it."""

    def at_generation(self, generation: int) -> Self:
        return self.model_copy(update={"generation": generation})


@lru_cache(maxsize=1024)
def _glob(pattern: str) -> Callable[[str], object]:
    return re.compile(translate(pattern)).match


def matches(pattern: str, name: Name) -> bool:
    """A shell-style pattern, tried on the name and on `namespace/name`."""
    return bool(_glob(pattern)(name[1]) or _glob(pattern)("/".join(name)))


class Names:
    """Each method gives None for a name that the settings ignore."""

    def __init__(self, settings: NameSettings) -> None:
        self._settings = settings
        self.generation = settings.generation
        self._off = set(settings.disable)
        self.follows_dbt = "dbt" not in self._off
        self._aliases = {self._spelled(old): self._spelled(new) for old, new in settings.namespace_aliases.items()}
        self._jobs: dict[Name, Name | None] = {}
        self._datasets: dict[Name, Name | None] = {}

    def job(self, sent: Name) -> Name | None:
        return self._jobs.get(sent) or _remember(self._jobs, sent, self._job)

    def dataset(self, sent: Name) -> Name | None:
        return self._datasets.get(sent) or _remember(self._datasets, sent, self._dataset)

    def _job(self, namespace: str, name: str) -> Name | None:
        if self.follows_dbt:
            name = name.removesuffix(".build.run") or name
            if name.endswith(".build.snapshot"):
                name = name.removesuffix(".build.snapshot") + ".snapshot"
        if "spark" not in self._off:
            name = _SPARK_WRITE.sub(".write", name)
        return _finished(namespace, name, self._settings.job_rewrites, self._settings.ignore_jobs)

    def _dataset(self, namespace: str, name: str) -> Name | None:
        namespace = self._spelled(namespace)
        namespace = self._aliases.get(namespace, namespace)
        scheme = namespace.partition(":")[0].lower()
        if "credentials" not in self._off and "://" in name:
            name = _without_login(name)
        if "paths" not in self._off and (store := _SCHEMES.get(scheme, scheme)) in _STORES:
            name = _trimmed_path(name.lstrip("/") if store in _OBJECT_STORES else name)
        if "snowflake" not in self._off and scheme == "snowflake" and '"' not in name:
            name = name.upper()
        for pattern, case in self._settings.case.items():
            if _glob(pattern)(namespace):
                name = name.lower() if case == "lower" else name.upper()
                break
        return _finished(namespace, name, self._settings.dataset_rewrites, self._settings.ignore_datasets)

    def _spelled(self, namespace: str) -> str:
        if "://" not in namespace:
            return namespace
        if "credentials" not in self._off:
            address, *properties = _without_login(namespace).partition("?")[0].split(";")
            secrets = {each for each in set(properties) if SECRET_NAME.search(each.partition("=")[0])}
            namespace = ";".join([address, *filterfalse(secrets.__contains__, properties)])
        if "spelling" in self._off:
            return namespace
        scheme, _, rest = namespace.partition("://")
        authority, slash, path = rest.partition("/")
        login, at, host = authority.rpartition("@")
        scheme = scheme.lower()
        return f"{_SCHEMES.get(scheme, scheme)}://" + f"{login}{at}{host.lower()}{slash}{path}".rstrip("/")


def _remember(cache: dict[Name, Name | None], sent: Name, normalise: Callable[[str, str], Name | None]) -> Name | None:
    longest = max(map(len, sent))
    if longest > limits.NAME_CHARACTERS:
        field, text = ("name", sent[1]) if len(sent[1]) == longest else ("namespace", sent[0])
        raise TooLargeError(f"characters in the {field} {quoted(text)}", longest, limits.NAME_CHARACTERS)
    name = normalise(*sent)
    if name == sent:
        name = sent
    # Other text takes up to four bytes a character, and a rule can make a name longer.
    if _is_short(sent) and (name is None or name is sent or _is_short(name)):
        if len(cache) >= _NAMES_CACHED:
            cache.clear()
        cache[sent] = name
    return name


def _is_short(name: Name) -> bool:
    text = name[0] + name[1]
    return len(text) * (1 if text.isascii() else 4) <= _LONGEST_CACHED


def _finished(namespace: str, name: str, rewrites: tuple[Rewrite, ...], ignored: tuple[str, ...]) -> Name | None:
    for rewrite in rewrites:
        if _glob(rewrite.namespace)(namespace):
            name = rewrite.pattern.sub(rewrite.replacement, name) or name
            if len(name) > limits.NAME_CHARACTERS:
                raise TooLargeError(
                    f"characters in the rewritten name {quoted(name)}", len(name), limits.NAME_CHARACTERS
                )
    return None if any(matches(pattern, (namespace, name)) for pattern in ignored) else (namespace, name)


def _without_login(url: str) -> str:
    scheme, _, rest = url.partition("://")
    login = _LOGIN.match(rest)
    if not login or (scheme.lower() in _AZURE and ":" not in login[0]):
        return url
    return f"{scheme}://{rest[login.end() :]}"


def _trimmed_path(path: str) -> str:
    folders = path.rstrip("/").split("/")
    while folders and (not folders[-1] or folders[-1].find("=") > 0):
        folders.pop()
    return "/".join(folders) or "/"
