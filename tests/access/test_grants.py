import pytest
from pydantic import ValidationError

from streamlineage.access.config import Key, Role
from streamlineage.access.grants import UNRESTRICTED, Level, grants_of
from streamlineage.access.keys import Keyring, hash_of
from streamlineage.access.mentions import Context
from streamlineage.reading.naming.names import Names, NameSettings

NAMES = NameSettings(
    namespace_aliases={"postgres://old-db:5432": "postgres://main"},
    case={"mysql://*": "lower"},
    dataset_rewrites=[{"pattern": r"^dev\.", "replacement": ""}],
)


def granted(**grants):
    return grants_of(Role(**grants), NAMES)


def level(name, namespace="db://wh", **grants):
    return granted(**grants).level("dataset", namespace, name)


@pytest.mark.parametrize(
    ("grants", "expected"),
    [
        ({"details": "other.*"}, Level.NOTHING),
        ({"exists": "shop.*"}, Level.EXISTS),
        ({"exists": "*", "details": "db://wh/shop.*"}, Level.DETAILS),
        ({"details": "db://other/shop.*"}, Level.NOTHING),
        ({"details": "SHOP.*"}, Level.NOTHING),
        ({"details": "shop.pay", "hide_details": "*"}, Level.EXISTS),
        ({"details": "other", "hide_details": "shop.pay"}, Level.NOTHING),
        ({"details": "shop.pay", "hide": "shop.*"}, Level.NOTHING),
        ({"exists": "*", "hide": "shop.pay"}, Level.NOTHING),
        ({"details": "*", "hide": "shop.pa"}, Level.DETAILS),
    ],
)
def test_a_denial_beats_a_grant_and_the_default_is_nothing(grants, expected):
    assert level("shop.pay", **grants) is expected


@pytest.mark.parametrize(
    ("pattern", "namespace", "sent"),
    [
        ("shop.hr.*", "snowflake://acme", "shop.hr.pay"),
        ("Shop.HR.*", "mysql://db", "Shop.HR.pay"),
        ("postgresql://DB:5432/hr.*", "postgresql://DB:5432", "hr.pay"),
        ("postgresql://*", "postgresql://db", "hr.pay"),
        ("postgresql*", "postgresql://db", "hr.pay"),
        ("jdbc:postgresql://db/hr.*", "postgres://db", "hr.pay"),
        ("postgresql://db?/hr.*", "postgresql://db1", "hr.pay"),
        ("postgres://user:secret@db/hr.*", "postgres://user:secret@db", "hr.pay"),
        ("postgres://db:5432", "postgres://db:5432", "hr.pay"),
        ("postgres://old-db:5432/hr.*", "postgres://old-db:5432", "hr.pay"),
        ("postgresql://old-*/hr.*", "postgres://old-db:5432", "hr.pay"),
        ("postgres://old-*", "postgres://old-db:5432", "hr.pay"),
        ("s3a://Lake/hr/*", "s3a://Lake/", "/hr/day=1/"),
        ("s3://lake/hr/", "s3://lake", "hr/pay"),
        ("s3://lake/hr/day=*", "s3://lake", "hr/day=1"),
        ("/hr/*", "s3://lake", "/hr/pay"),
        ("dev.hr.*", "db://wh", "dev.hr.pay"),
        ("hr.*", "db://wh", "hr.two\nlines"),
    ],
)
def test_a_denial_spelled_as_the_name_was_sent_meets_it_as_normalised(pattern, namespace, sent):
    name = Names(NAMES).dataset((namespace, sent))
    assert granted(details="*", hide=pattern).level("dataset", *name) is Level.NOTHING
    assert granted(details="*", hide_details=pattern).level("dataset", *name) is Level.EXISTS
    assert level("shop.orders", "kafka://bus", details="*", hide=pattern) is Level.DETAILS


@pytest.mark.parametrize("sent", ["shop.pay.build.run", "etl.adaptive_spark_plan.pay"])
@pytest.mark.parametrize("prefix", ["", "sched/"])
def test_so_does_a_denial_of_a_job(sent, prefix):
    assert granted(details="*", hide=prefix + sent).level("job", *Names(NAMES).job(("sched", sent))) is Level.NOTHING


def test_a_grant_is_respelled_but_never_widened():
    assert level("shop.pay", "postgres://db", details="postgresql://DB/shop.*") is Level.DETAILS
    assert level("SHOP.PAY", "snowflake://acme", details="snowflake://acme/shop.*") is Level.DETAILS
    assert level("hr.pay", details=["dev.*", "db://wh/dev.*"]) is Level.NOTHING
    assert level("hr.pay", "db://wh", details="db://wh?/*") is Level.NOTHING


def test_equal_grants_are_shared_and_a_pusher_has_none():
    roles = {
        "a": Role(details=["x", "y"]),
        "b": Role(details=["y", "x"], push=True),
        "all": Role(details=["*", "x"]),
        "engine": Role(push=True, hide="x"),
        "unused": Role(details="z"),
    }
    keyring = Keyring({name: Key(role=name, hash=hash_of(name)) for name in roles if name != "unused"}, roles)
    assert keyring.all_grants() == [granted(details=["x", "y"]), UNRESTRICTED]
    assert keyring.identify("Bearer engine").grants is None
    assert Keyring({}, {}).all_grants() == [UNRESTRICTED]
    assert not granted(details="*", hide_text=True).is_unrestricted


@pytest.mark.parametrize(
    ("grants", "told"),
    [
        ({"details": "*", "exists": "hr.*"}, "move it to hide_details"),
        ({"details": "shop.*", "exists": "shop.hr.*"}, "move it to hide_details"),
        ({"details": "*", "hide": "hr.* "}, "no space around it"),
        ({"details": "*", "hide": [""]}, "give a pattern"),
        ({"details": "*", "hidden": "hr.*"}, "hidden"),
    ],
)
def test_a_role_that_would_not_hide_what_it_seems_to_is_refused(grants, told):
    with pytest.raises(ValidationError, match=told):
        Role(**grants)


DENYING, LISTING = {"details": "*", "hide": "shop.hr.*"}, {"details": ["shop.public.*", "sched/*"]}


@pytest.mark.parametrize("grants", [DENYING, LISTING, {"details": "*", "hide": "postgres://hr-db"}])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no access to shop.hr.pay.", "no access to [hidden]."),
        ('relation "SHOP"."HR"."PAY" is locked', 'relation "[hidden]" is locked'),
        ("join `hr`.`pay` p, [hr].[pay] q", "join `[hidden]` p, [[hidden]] q"),
        ("count(hr.pay.amount)", "count([hidden])"),
        ("at postgres://db:5432/shop.hr.pay\nagain", "at [hidden]\nagain"),
        ("x" * 600, "[hidden]"),
        ("java.io.IOException in v1.2.3, e.g. at 10:05:00.1; ask data@example.com", None),
    ],
)
def test_text_loses_the_names_that_a_role_may_not_know(grants, text, expected):
    assert granted(**grants).mentions.masked(text) == (expected or text)


@pytest.mark.parametrize("grants", [DENYING, LISTING])
def test_text_keeps_visible_names_and_loses_its_own_records_hidden_ones(grants):
    masked = granted(**grants).mentions.masked
    assert masked("shop.public.orders repays") == "shop.public.orders repays"
    assert masked("Pay, not_null_pay_id, repays", Context(hidden=["shop.hr.pay"])) == "[hidden], [hidden], repays"
    assert masked("see the Pay Report", Context(hidden=["Pay Report"])) == "see the [hidden]"
    assert masked("public.orders", Context(seen=["shop.public.orders"])) == "public.orders"


def test_a_denied_table_is_masked_in_glues_form():
    assert granted(details="*", hide="hr.*").mentions.masked("no table/hr/pay here") == "no [hidden] here"


def test_a_denied_name_with_spaces_is_masked():
    assert granted(details="*", hide="Pay Report").mentions.masked("see the pay report.") == "see the [hidden]."


@pytest.mark.parametrize("pattern", ["[Shop].[hr].*", "sqlserver://db/[shop].[hr].[pay]"])
def test_a_denial_may_quote_with_brackets(pattern):
    grants = grants_of(Role(details=["*"], hide=[pattern]), NameSettings())
    levels = [grants.level("dataset", "mssql://db:1433", name) for name in ("shop.hr.pay", "shop.web.pay")]
    assert levels == [Level.NOTHING, Level.DETAILS]
