"""The name rules, which give each job and dataset one spelling."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache
from itertools import filterfalse
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from streamlineage.reading.naming.addresses import usual_namespace
from streamlineage.reading.naming.paths import is_temporary_path, is_temporary_table
from streamlineage.reading.naming.spelling import fits_namespace, fitting, usual_form, without_part
from streamlineage.reading.naming.stores import UNKNOWN, kind_of
from streamlineage.reading.naming.tables import levels_of
from streamlineage.reading.problems import quoted
from streamlineage.reading.secrets import SECRET_NAME, name_without_secrets
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.limits import TooLargeError

GENERATION = 2
"""The version of the name rules.

It rises with a release that names things otherwise, or keeps something from the first event on that others did not.
"""

DefaultRule = Literal["spelling", "credentials", "hosts", "paths", "parts", "tables", "snowflake", "dbt", "spark"]

# The tables below serve every generation. Later ones then apply the table in `stores`.
_SCHEMES = {"s3a": "s3", "s3n": "s3", "postgresql": "postgres"}
_AZURE = {"abfs", "abfss", "wasb", "wasbs"}
_OBJECT_STORES = {"s3", "gs"} | _AZURE
_STORES = {"file", "hdfs", "dbfs"} | _OBJECT_STORES
_SPARK_WRITE = re.compile(r"\.(?:adaptive_spark_plan|execute_insert_into_hadoop_fs_relation_command)(?=\.)")
# A password may hold `/`, `?` and `@`, so it ends at the last `@` before a query. A colon and digits alone are a port.
_LOGIN = re.compile(r"[^/?;:\[]*:(?!\d*(?:[/?;]|$))(?:(?![?;]\w+=).)*@|[^/?;]*@", re.DOTALL)
_NAMES_CACHED = 100_000
_LONGEST_CACHED = 400


class _NamesSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rewrite(_NamesSection):
    """A user's rule that rewrites names by a regular expression."""

    pattern: re.Pattern[str]
    """A Python regular expression."""
    replacement: str
    """What takes the place of each match. It can use the pattern's groups."""
    namespace: str = "*"
    """A shell-style pattern of the namespaces in which the rule applies."""
    new_namespace: str | None = Field(default=None, min_length=1)
    """For a dataset only: the namespace that it moves to. It can use the pattern's groups."""

    @model_validator(mode="after")
    def _replacement_fits(self) -> Self:
        try:
            for template in self.replacement, self.new_namespace or "":
                self.pattern.sub(template, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"the replacement does not fit the pattern: {error}") from None
        return self


class NameSettings(_NamesSection):
    """The `names` section of the settings."""

    disable: tuple[DefaultRule, ...] = ()
    """The default rules to turn off."""
    namespace_aliases: dict[str, str] = {}
    """A table from one dataset namespace to the one to use instead."""
    case: dict[str, Literal["lower", "upper"]] = {}
    """A table from a namespace pattern to the letter case of its datasets' names."""
    dataset_rewrites: tuple[Rewrite, ...] = ()
    """Rewrites of datasets' names, each applied in turn."""
    job_rewrites: tuple[Rewrite, ...] = ()
    """Rewrites of jobs' names, each applied in turn."""
    ignore_datasets: tuple[str, ...] = ()
    """Shell-style patterns of datasets to leave out of the graph, which cuts the paths through them."""
    ignore_jobs: tuple[str, ...] = ()
    """The same for jobs."""
    collapse_datasets: tuple[str, ...] | None = Field(default=None, exclude=True)
    """Patterns of datasets that answers walk through and do not list. Unless given, those that Kafka has."""
    collapse_jobs: tuple[str, ...] | None = Field(default=None, exclude=True)
    """The same for jobs. These two change no record, so they need no rebuild."""
    generation: int = Field(default=GENERATION, ge=1, le=GENERATION, exclude=True)
    """1 names things as the first release did. A graph in Kafka has its own generation, which wins."""

    @field_validator("job_rewrites")
    @classmethod
    def _keep_the_namespace(cls, rewrites: tuple[Rewrite, ...]) -> tuple[Rewrite, ...]:
        if any(rewrite.new_namespace for rewrite in rewrites):
            raise ValueError("new_namespace is for dataset_rewrites: a job keeps its namespace")
        return rewrites

    def collapse_patterns(self) -> dict[str, tuple[str, ...]]:
        """Returns those of `collapse_datasets` and `collapse_jobs` that are given."""
        given = {"collapse_datasets": self.collapse_datasets, "collapse_jobs": self.collapse_jobs}
        return {setting: patterns for setting, patterns in given.items() if patterns is not None}

    def at_generation(self, generation: int) -> Self:
        return self.model_copy(update={"generation": generation})


@lru_cache(maxsize=1024)
def _glob(pattern: str) -> Callable[[str], object]:
    return re.compile(translate(pattern)).match


def matches(pattern: str, name: Name) -> bool:
    """Whether a shell-style pattern matches the name, or `namespace/name`."""
    return bool(_glob(pattern)(name[1]) or _glob(pattern)("/".join(name)))


class Names:
    """Normalises names by the default rules and the user's. `job` and `dataset` give None for an ignored name."""

    def __init__(self, settings: NameSettings) -> None:
        self._settings = settings
        self.generation = settings.generation
        self._off = set(settings.disable)
        self.follows_dbt = "dbt" not in self._off
        if self.generation == 1 or "spelling" in self._off:
            self._off.add("hosts")
        if self.generation == 1 or "paths" in self._off:
            self._off.add("parts")
        if self.generation == 1:
            self._off.add("tables")
        self.follows_tables = "tables" not in self._off
        aliases = {self._spelled(old): self._spelled(new) for old, new in settings.namespace_aliases.items()}
        # An alias that gives a bare host its port says that the default port is another server.
        usual = {self._usual(old): new for old, new in sorted(aliases.items()) if not new.startswith(old + ":")}
        self._aliases = usual | aliases
        self._jobs: dict[Name, Name | None] = {}
        self._datasets: dict[Name, Name | None] = {}

    def job(self, sent: Name) -> Name | None:
        return self._jobs.get(sent) or _remember(self._jobs, sent, self._job)

    def dataset(self, sent: Name) -> Name | None:
        return self._datasets.get(sent) or _remember(self._datasets, sent, self._dataset)

    def namespace(self, sent: str) -> str:
        """Returns a dataset's namespace as the rules spell it, before any rewrite."""
        return self._usual(self._aliased(sent))

    def is_part(self, sent: Name) -> bool:
        """Whether it was sent as a piece of its dataset, such as one day's folder. To drop that is to drop no table."""
        if "parts" in self._off:
            return False
        namespace = self.namespace(sent[0])
        name = usual_form(namespace, sent[1]).rstrip("/")
        return bool(name) and without_part(kind_of(namespace), name) != name

    def is_temporary(self, name: Name) -> bool:
        """Whether a dataset's name, as `dataset` gives it, looks like a place for staging. It is only a hint."""
        kind = kind_of(name[0])
        if kind.holds in ("objects", "files") or (kind is UNKNOWN and "/" in name[1]):
            return is_temporary_path(name[1])
        if kind.holds == "tables" or kind is UNKNOWN:
            return is_temporary_table(levels_of(kind, name[1]))
        return kind.scheme == "inmemory"

    def has_job_rule(self, sent: Name) -> bool:
        """Whether a setting rewrites or ignores the job."""
        return self.job(sent) != (sent[0], self._usual_job(sent[1]))

    def _job(self, namespace: str, name: str) -> Name | None:
        return _finished(namespace, self._usual_job(name), self._settings.job_rewrites, self._settings.ignore_jobs)

    def _usual_job(self, name: str) -> str:
        if self.follows_dbt:
            name = name.removesuffix(".build.run") or name
            if name.endswith(".build.snapshot"):
                name = name.removesuffix(".build.snapshot") + ".snapshot"
        if "spark" not in self._off:
            name = _SPARK_WRITE.sub(".write", name)
        return name

    def _dataset(self, namespace: str, name: str) -> Name | None:
        """Normalises a dataset's name.

        Each setting is tried on the name as the first generation spells it, then on the usual spelling. So a setting
        that was written for either goes on working.
        """
        plain = self._plain(namespace, name)
        first, usual = self._cased(plain), self._cased(self._in_usual_form(plain))
        for rewrite in self._settings.dataset_rewrites:
            if not self._is_in(rewrite.namespace, first[0]):
                continue
            if not (found := rewrite.pattern.search(first[1]) or rewrite.pattern.search(usual[1])):
                continue
            if rewrite.new_namespace:
                name = _rewritten(rewrite, found.string) or "/"
                plain = self._plain(_checked(found.expand(rewrite.new_namespace)), name)
                first = self._cased(plain)
            else:
                first = plain = first[0], _rewritten(rewrite, found.string) or found.string
            usual = first if self.generation == 1 else self._cased(self._in_usual_form(plain))
        ignored = self._settings.ignore_datasets
        if any(matches(pattern, first) for pattern in ignored) or (self.generation > 1 and fitting(ignored)(usual)):
            return None
        return usual

    def _plain(self, namespace: str, name: str) -> Name:
        namespace = self._aliased(namespace)
        scheme = namespace.partition(":")[0].lower()
        if "credentials" not in self._off:
            name = name_without_secrets(_without_login(name) if "://" in name else name)
        if "paths" not in self._off and (store := _SCHEMES.get(scheme, scheme)) in _STORES:
            name = _trimmed_path(name.lstrip("/") if store in _OBJECT_STORES else name)
        if "snowflake" not in self._off and scheme == "snowflake" and '"' not in name:
            name = name.upper()
        return namespace, name

    def _in_usual_form(self, plain: Name) -> Name:
        namespace, name = self._usual(plain[0]), plain[1]
        kind = kind_of(namespace)
        rules = {"paths", "parts"} if kind.holds in ("objects", "files") else {"tables", kind.scheme}
        if self._off.isdisjoint(rules):
            name = usual_form(namespace, name) or name
        if "parts" not in self._off:
            name = without_part(kind, name)
        return namespace, name

    def _cased(self, name: Name) -> Name:
        for pattern, case in self._settings.case.items():
            if self._is_in(pattern, name[0]):
                return name[0], name[1].lower() if case == "lower" else name[1].upper()
        return name

    def _is_in(self, pattern: str, namespace: str) -> bool:
        if "hosts" in self._off:
            return bool(_glob(pattern)(namespace))
        return bool(_glob(pattern)(namespace)) or fits_namespace(pattern, usual_namespace(namespace))

    def _aliased(self, namespace: str) -> str:
        namespace = self._spelled(namespace)
        return self._aliases.get(namespace) or self._aliases.get(self._usual(namespace), namespace)

    def _usual(self, namespace: str) -> str:
        return namespace if "hosts" in self._off else usual_namespace(namespace)

    def _spelled(self, namespace: str) -> str:
        if "://" not in namespace:
            return namespace if "credentials" in self._off else name_without_secrets(namespace)
        if "credentials" not in self._off:
            address, *properties = _without_login(namespace).partition("?")[0].split(";")
            secrets = {each for each in set(properties) if SECRET_NAME.search(each.partition("=")[0])}
            namespace = name_without_secrets(";".join([address, *filterfalse(secrets.__contains__, properties)]))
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
            name = _rewritten(rewrite, name) or name
    return None if any(matches(pattern, (namespace, name)) for pattern in ignored) else (namespace, name)


def _rewritten(rewrite: Rewrite, name: str) -> str:
    return _checked(rewrite.pattern.sub(rewrite.replacement, name))


def _checked(text: str) -> str:
    if len(text) > limits.NAME_CHARACTERS:
        raise TooLargeError(f"characters in the rewritten name {quoted(text)}", len(text), limits.NAME_CHARACTERS)
    return text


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
