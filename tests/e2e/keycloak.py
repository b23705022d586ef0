"""A real Keycloak on loopback, from Maven Central, with one realm that is set up as the docs say."""

import os
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from jgo.maven import MavenContext

from streamlineage.local.broker import free_port
from streamlineage.local.process import TetheredProcess
from streamlineage.local.runtime import java_with_kafka
from tests.e2e.jars import JVM_OPTIONS
from tests.support.waiting import wait_for

VERSION = "26.7.3"
AUDIENCE, PASSWORD, SECRET = "streamlineage", "horse-battery", "hush-hush"
GROUPS = {"claim.name": "groups", "full.path": "false", "id.token.claim": "true", "access.token.claim": "true"}


class Keycloak:
    def __init__(self, url):
        self.url, self.issuer = url, f"{url}/realms/company"
        self.token_url = f"{self.issuer}/protocol/openid-connect/token"

    def admin(self, path, body=None, method="POST"):
        login = {"grant_type": "password", "client_id": "admin-cli", "username": "admin", "password": PASSWORD}
        token = httpx.post(f"{self.url}/realms/master/protocol/openid-connect/token", data=login, timeout=60).json()
        headers = {"Authorization": f"Bearer {token['access_token']}"}
        answer = httpx.request(method, f"{self.url}/admin/realms{path}", json=body, headers=headers, timeout=180)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def make_realm(self, page_url, people, programs):
        """`people` and `programs` give each one's groups. The program `stranger` gets tokens for another audience."""
        page = {"clientId": "page", "redirectUris": [page_url], "attributes": {"pkce.code.challenge.method": "S256"}}
        clients = [page, *({"clientId": name, "serviceAccountsEnabled": True} for name in programs)]
        for client in clients:
            audience = "another" if client["clientId"] == "stranger" else AUDIENCE
            mappers = {
                "group-membership": GROUPS,
                "audience": {"included.custom.audience": audience, "access.token.claim": "true"},
            }
            client["secret"] = SECRET
            client["protocolMappers"] = [
                {"name": kind, "protocol": "openid-connect", "protocolMapper": f"oidc-{kind}-mapper", "config": config}
                for kind, config in mappers.items()
            ]
        profile = {"firstName": "A", "lastName": "B", "credentials": [{"type": "password", "value": PASSWORD}]}
        users = [
            {"username": name, "email": f"{name}@example.com", "groups": people[name], **profile} for name in people
        ]
        users += [
            {"username": f"service-account-{name}", "serviceAccountClientId": name, "groups": groups}
            for name, groups in programs.items()
        ]
        groups = [{"name": name} for name in {name for user in users for name in user["groups"]}]
        users = [user | {"enabled": True} for user in users]
        self.admin("", {"realm": "company", "enabled": True, "groups": groups, "clients": clients, "users": users})

    def token(self, program):
        answer = httpx.post(
            self.token_url, data={"grant_type": "client_credentials"}, auth=(program, SECRET), timeout=60
        )
        return answer.raise_for_status().json()["access_token"]

    def replace_signing_key(self):
        kind = "org.keycloak.keys.KeyProvider"
        old = [
            each
            for each in self.admin(f"/company/components?type={kind}", method="GET")
            if each["providerId"] == "rsa-generated"
        ]
        self.admin(
            "/company/components",
            {"name": "next", "providerId": "rsa-generated", "providerType": kind, "config": {"priority": ["200"]}},
        )
        for each in old:
            self.admin(f"/company/components/{each['id']}", method="DELETE")


@contextmanager
def running_keycloak(directory):
    with tarfile.open(_archive()) as archive:
        archive.extractall(directory, filter="data")
    keycloak = Keycloak(f"http://127.0.0.1:{(port := free_port())}")
    variables = [f"JAVA={java_with_kafka()[0]}", f"JAVA_OPTS={' '.join(JVM_OPTIONS)}"]
    variables += ["KC_BOOTSTRAP_ADMIN_USERNAME=admin", f"KC_BOOTSTRAP_ADMIN_PASSWORD={PASSWORD}"]
    options = "--db=dev-mem", "--cache=local", "--http-host=127.0.0.1", f"--http-port={port}"
    log = directory / "keycloak.log"
    command = ["env", *variables, f"keycloak-{VERSION}/bin/kc.sh", "start-dev", *options]
    process = TetheredProcess(command, directory=directory, log_path=log)

    def answers():
        assert process.wait(0.5) is None, log.read_text()
        with suppress(httpx.HTTPError):
            return httpx.get(f"{keycloak.url}/realms/master").is_success

    try:
        wait_for(answers, "Keycloak to start", 400)
        yield keycloak
    finally:
        process.end(0)


def _archive():
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "streamlineage"
    if not (archive := home / f"keycloak-{VERSION}.tar.gz").exists():
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            project = MavenContext(repo_cache=Path(scratch)).project("org.keycloak", "keycloak-quarkus-dist")
            project.at_version(VERSION).artifact(packaging="tar.gz").resolve().replace(archive)
    return archive
