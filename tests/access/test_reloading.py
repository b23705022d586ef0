"""Keys and roles that change under a running server."""

import httpx

from streamlineage.access.keys import hash_of
from streamlineage.server.reloading import Reloading, SettingsFile
from streamlineage.settings import Settings
from tests.access.test_guard import serving
from tests.support.events import complete, encode
from tests.support.provider import AUDIENCE, ENGINE, SECRET, StandInProvider
from tests.support.waiting import wait_for

ROLES = {"all": {"details": ["*"]}}
KEYS = {"ana": {"role": "all", "hash": hash_of("slk_ana")}}


def statuses(served):
    """Of a read, a scrape and a push without a key."""
    replies = served.get("search"), served.client.get("/metrics"), served.client.post("/api/v1/lineage", content="{")
    return [reply.status_code for reply in replies]


def test_without_a_key_roles_close_everything_and_a_server_that_has_closed_stays_so(tmp_path):
    with serving(tmp_path / "roles", {"roles": ROLES}) as served:
        assert statuses(served) == [401] * 3
    with serving(tmp_path / "open", {"roles": ROLES}, is_open=True) as served:
        assert statuses(served) == [200, 200, 400]
    for options in {}, {"is_open": True}:
        with serving(tmp_path / f"changing {len(options)}", {}, **options) as served:
            served.service.admit_by(Settings())
            assert statuses(served) == [200, 200, 400]
            for tables, known in ({"roles": ROLES, "keys": KEYS}, 200), ({"roles": ROLES}, 401), ({}, 401):
                served.service.admit_by(Settings(**tables))
                assert (statuses(served), served.get("search", "slk_ana").status_code) == ([401] * 3, known)


def test_a_file_that_is_still_being_written_is_not_applied(tmp_path):
    file, applied = tmp_path / "file", []
    file.write_text("first")
    reloading = Reloading(
        SettingsFile(file, lambda: Settings(roles={file.read_text(): {}})),
        Settings(roles={"first": {}}),
        lambda settings: applied.extend(settings.roles),
    )
    for text in "first", "sec", "second", "second", "second":
        file.write_text(text)
        reloading.look()
    assert applied == ["second"]


def test_serve_follows_its_file(lineage):
    def write(provider, hide="nothing", **keys):
        tables = "".join(f'[keys.{name}]\nrole = "{role}"\nhash = "{hash_of(name)}"\n' for name, role in keys.items())
        file.write_text(
            f'{tables}[roles.all]\ndetails = "*"\nmetrics = true\n[roles.some]\ndetails = "*"\nhide = "{hide}"\n'
            f'[roles.engine]\npush = true\n[oidc]\nissuer = "{provider.url}"\n[oidc.groups]\nengines = "engine"\n'
        )

    def bearer(key):
        return {"Authorization": f"Bearer {key}"}

    def get(key, path="/api/v1/search"):
        return client.get(path, headers=bearer(key))

    def rest_of(lines):
        return [line for line in lines if line.startswith("data") and '"reason":null' not in line]

    file = lineage.directory / "streamlineage.toml"
    lineage.environment["STREAMLINEAGE_OIDC_AUDIENCE"] = AUDIENCE
    lineage.publish([complete("r1", inputs=["pay"], outputs=["orders"])])
    lineage.rebuild()
    with StandInProvider() as provider:
        write(provider, admin="all", leaver="all", bo="some")
        serve = lineage.server("serve", "serve", "--push-timeout", "30s").ready()
        with httpx.Client(base_url=f"http://127.0.0.1:{serve.port}", timeout=40) as client:
            form = {"grant_type": "client_credentials"}
            token = httpx.post(f"{provider.url}/token", data=form, auth=(ENGINE, SECRET)).json()["access_token"]
            assert client.post("/api/v1/lineage", content=encode(complete("r2")), headers=bearer(token)).is_success
            assert "pay" in get("bo").text

            with (
                client.stream("GET", "/api/v1/changes", headers=bearer("leaver")) as revoked,
                client.stream("GET", "/api/v1/changes", headers=bearer("bo")) as narrowed,
            ):
                write(provider, hide="pay", admin="all", joiner="all", bo="some")
                assert rest_of(revoked.iter_lines()) == ['data: {"reason":"access-changed"}']
                assert len(rest_of(narrowed.iter_lines())) == 1
            assert [get(key).status_code for key in ("leaver", "joiner")] == [401, 200]
            assert ("pay" in get("bo").text, "orders" in get("bo").text) == (False, True)
            assert get("bo", "/api/v1/coverage").is_success

            for count, spoil in enumerate([lambda: file.write_text(f'[keys.a]\nhash = "{SECRET}'), file.unlink], 1):
                spoil()
                wait_for(lambda count=count: serve.log.count("stay as they were") == count, "the error")
                assert "settings_file_broken 1.0" in get("joiner", "/metrics").text
            write(provider, admin="all")
            wait_for(lambda: get("joiner").status_code == 401, "the mended file")
            assert "settings_file_broken 0.0" in get("admin", "/metrics").text
    assert SECRET not in serve.log
    assert "Traceback" not in serve.log
