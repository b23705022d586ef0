"""Finds a project's manifest, and the connection that it was built for."""

import os
from pathlib import Path
from typing import Any

import yaml
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.dbt.artifacts import Arguments

_PROJECT = "dbt_project.yml"
_PROFILES = "profiles.yml"


class YamlSection:
    """A mapping in one of dbt's YAML files. Only what is asked for is rendered, so a password's variable may be unset.

    No error quotes the file: the line at fault may hold that password.
    """

    def __init__(self, values: object, where: str) -> None:
        if not isinstance(values, dict):
            raise StreamlineageError(f"{where} is not a mapping, as dbt expects there")
        self._values: dict[str, Any] = {str(key): value for key, value in values.items() if value is not None}
        self.where = where

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> str:
        if key not in self:
            raise StreamlineageError(f"{self.where} has no {key}: add it, or give --namespace")
        try:
            return _jinja.from_string(str(self._values[key])).render()
        except StreamlineageError as error:
            raise StreamlineageError(f"{key} of {self.where} {error}") from None
        except (TemplateError, TypeError, ValueError):
            raise StreamlineageError(f"cannot render {key} of {self.where}: give --namespace") from None

    def get(self, key: str) -> str | None:
        return self[key] if key in self._values else None

    def section(self, key: str, kind: str, flag: str) -> "YamlSection":
        if key not in self:
            others = ", ".join(sorted(self._values)) or "none"
            raise StreamlineageError(f"{self.where} has no {kind} {key} (it has {others}): give {flag}")
        return YamlSection(self._values[key], f"the {kind} {key} in {self.where}")

    def outputs(self) -> "YamlSection":
        return YamlSection(self._values.get("outputs") or {}, self.where)


def find_manifest(path: Path) -> Path:
    """Returns the path of the manifest, given that, its folder or the project's folder."""
    if not path.is_dir():
        return path
    if (path / _PROJECT).exists():
        path /= os.environ.get("DBT_TARGET_PATH") or _load(path / _PROJECT).get("target-path") or "target"
    return path / "manifest.json"


def find_connection(given: Path, flags: Arguments, recorded: Arguments) -> tuple[str, YamlSection]:
    """Returns the target's name and its settings.

    Flags come first, then what dbt was run with, then dbt's own defaults.
    """
    start = Path(os.path.abspath(given))
    project = next((folder for folder in (start, *start.parents) if (folder / _PROJECT).exists()), None)
    folders = [recorded.profiles_dir, os.environ.get("DBT_PROFILES_DIR"), project, ".", "~/.dbt"]
    places = [Path(folder, _PROFILES).expanduser() for folder in filter(None, folders)]
    if flags.profiles_dir:
        places = [Path(flags.profiles_dir, _PROFILES).expanduser()]
    # The recorded folder may be another machine's, and closed to us.
    file = next(filter(os.path.isfile, places), None)
    if file is None:
        raise StreamlineageError(
            f"a manifest names no host, and there is no {' or '.join(dict.fromkeys(map(str, places)))}: "
            "give --profiles-dir, or --namespace, such as postgres://db:5432"
        )
    name = flags.profile or recorded.profile or os.environ.get("DBT_PROFILE")
    name = name or (_load(project / _PROJECT).get("profile") if project else None)
    if not name:
        raise StreamlineageError(f"no {_PROJECT} at or above {given} names a profile: give --profile, or --namespace")
    profile = _load(file).section(name, "profile", "--profile")
    target = chosen_target(flags, recorded) or profile.get("target") or "default"
    return target, profile.outputs().section(target, "target", "--target")


def chosen_target(flags: Arguments, recorded: Arguments) -> str | None:
    return flags.target or recorded.target or os.environ.get("DBT_TARGET")


def _load(path: Path) -> YamlSection:
    try:
        return YamlSection(yaml.safe_load(path.read_text(encoding="utf-8-sig")), str(path))
    except OSError as error:
        raise StreamlineageError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise StreamlineageError(f"{path}{f':{mark.line + 1}' if mark else ''} is not valid YAML in UTF-8") from None


def _env_var(var: str, default: object = None) -> object:
    if var.startswith("DBT_ENV_SECRET"):
        raise StreamlineageError(f"comes from {var}, and a secret is not published: give --namespace")
    if var not in os.environ and default is None:
        raise StreamlineageError(f"needs the variable {var}: set it, or give --namespace")
    return os.environ.get(var, default)


_jinja = SandboxedEnvironment(undefined=StrictUndefined)
_jinja.globals["env_var"] = _env_var
_jinja.filters |= dict.fromkeys(("as_bool", "as_native", "as_number", "as_text"), str)
