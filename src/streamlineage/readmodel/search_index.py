"""The search index: FTS5 over trigrams, so that any part of a word can be found.

A *document* is the text of one node or, where records tie names together, of all those names. So whatever a role sees
of a dataset, under whichever of its names, is within one document. The index only proposes candidates. The search
itself then judges each by the records that its caller may see.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from streamlineage.elements.parts import NodeType
from streamlineage.readmodel.database import Connection, Database
from streamlineage.readmodel.folding import folded
from streamlineage.records.decoded import Record

FEW_DOCUMENTS = 20_000
"""Up to this many matches are sorted. With more, going through the nodes in order fills a page sooner."""
_INDEXED_AT_ONCE = 5000
_MOST_TERMS = 12
_MOST_TRIGRAMS = 64
_MATCHING = "SELECT rowid AS id FROM {0}_index WHERE {0}_index MATCH ?"
_HOLDING = "SELECT id FROM documents WHERE instr({0}, ?)"

SearchField = tuple[str, str]
"""What kind of text it is, and the text."""


class Term(NamedTuple):
    """Text, already `folded`, that a document must hold. Each name in `names` stands between two line feeds."""

    text: str
    within: tuple[str, ...]
    """`names`, `words`, or both where either will do."""


def searchable_fields(record: Record) -> Iterator[SearchField]:
    """The texts of a dataset's or job's record that search looks at, other than its name."""
    notes = record.get("column_notes", ())
    columns = [*record.get("columns", ()), *notes]
    yield from [("column", column["name"]) for column in columns]
    yield from [("owner", owner["name"]) for owner in record["owners"]]
    yield from [("steward", steward) for steward in record.get("stewards", ())]
    yield from [("term", term) for each in (record, *notes) for term in each.get("terms", ())]
    yield from [("tag", f"{tag['key']}={tag['value']}") for tag in record["tags"]]
    yield "status", record.get("status") or ""
    yield "description", record["description"] or ""
    yield from [("description", column["description"]) for column in columns if column["description"]]


def index_some(database: Database) -> bool:
    """Indexes some of the nodes that have changed, and says whether more may be left."""
    db = database.writing
    changed = db.rows(
        "SELECT unindexed.id, EXISTS (SELECT 1 FROM aliases WHERE node = unindexed.id), "
        "document, namespace, name, value "
        "FROM unindexed LEFT JOIN nodes USING (id) LEFT JOIN descriptions USING (id) ORDER BY unindexed.id LIMIT ?",
        _INDEXED_AT_ONCE,
    )
    if not changed:
        return False
    db.begin("IMMEDIATE")
    documents: dict[int, tuple[str, str] | None] = {}
    moved = []
    for id, is_tied, *node in changed:
        if id in documents:
            continue
        members = _tied_together(db, id) if is_tied else [(id, *node)] if node[1] is not None else []
        documents |= dict.fromkeys([id, *(member[0] for member in members)])
        if members:
            documents[first := members[0][0]] = database.decoded(_document, members)
            places = ((None if each == first else first, now, each) for each, now, *_ in members)
            moved += [(wanted, each) for wanted, now, each in places if wanted != now]
    db.run_many("UPDATE nodes SET document = ? WHERE id = ?", moved)
    _replace_documents(db, documents)
    db.run_many("DELETE FROM unindexed WHERE id = ?", ((id,) for id in documents))
    return len(changed) == _INDEXED_AT_ONCE


def candidates(
    db: Connection, terms: Sequence[Term], type: str | None, after: tuple[str, str, str] | None
) -> Iterator[tuple[int, NodeType, str, str]]:
    """In order, the id, type, namespace and name of each node whose document may hold every term."""
    longest_first = sorted(
        {Term(_storable(text), within) for text, within in terms if text}, key=lambda t: -len(t.text)
    )
    terms = longest_first[:_MOST_TERMS]
    tests = [" OR ".join(f"instr({part}, ?)" for part in term.within) for term in terms]
    holds, texts = " AND ".join(["1", *map("({})".format, tests)]), [term.text for term in terms for _ in term.within]
    bounds = max(after or ("", "", ""), (type or "", "", "")), type or "job"
    if (few := _rarest(db, terms)) is not None:
        found = f"SELECT id FROM documents WHERE id IN (SELECT value FROM json_each(?)) AND {holds}"
        return db.iterate(
            f"WITH found AS ({found}) SELECT * FROM ("
            "SELECT id, type, namespace, name FROM found CROSS JOIN nodes USING (id) UNION ALL "
            "SELECT nodes.id, type, namespace, name FROM found CROSS JOIN nodes ON document = found.id"
            ") WHERE (+type, namespace, name) > (?, ?, ?) AND +type <= ? ORDER BY 2, 3, 4",
            *(few, *texts, *bounds[0], bounds[1]),
        )
    return db.iterate(
        "SELECT nodes.id, type, namespace, name FROM nodes INDEXED BY nodes_in_order "
        "CROSS JOIN documents ON documents.id = coalesce(document, nodes.id) "
        f"WHERE {holds} AND (type, namespace, name) > (?, ?, ?) AND type <= ? ORDER BY type, namespace, name",
        *(*texts, *bounds[0], bounds[1]),
    )


def _rarest(db: Connection, terms: Sequence[Term]) -> str | None:
    """As JSON, the ids of few documents, among which are all that hold every term. None if no term is that rare."""
    # Each trigram costs a pass over the documents that have it, and names mostly differ at their ends.
    endings = [each for term in terms if term.within == ("names",) for each in _trigrams(term.text)[:2]]
    if endings and (ids := _at_most(db, FEW_DOCUMENTS // 20, [_MATCHING.format("names")], _all_of(endings))):
        return ids
    for term in terms:
        trigrams = _trigrams(term.text)
        parts = [(_MATCHING if trigrams else _HOLDING).format(part) for part in term.within]
        if ids := _at_most(db, FEW_DOCUMENTS, parts, _all_of(trigrams) or term.text):
            return ids
    return None


def _trigrams(text: str) -> list[str]:
    """Every other trigram, which covers the text, from its end. A shorter text has none."""
    starts = [*range(len(text) - 3, 0, -2), 0] if len(text) >= 3 else []
    return [*dict.fromkeys(text[at : at + 3] for at in starts)][:_MOST_TRIGRAMS]


def _all_of(trigrams: list[str]) -> str:
    return " ".join('"' + each.replace('"', '""') + '"' for each in trigrams)


def _at_most(db: Connection, most: int, queries: list[str], argument: str) -> str | None:
    """As JSON, the ids that the queries give together. None if they are more than `most`."""
    query = f"SELECT json_group_array(id) FROM ({' UNION ALL '.join(queries)} LIMIT {most + 1})"
    ids: str = db.value(query, *[argument] * len(queries)) or "[]"
    return ids if ids.count(",") < most else None


def _tied_together(db: Connection, id: int) -> list[Any]:
    return db.rows(
        """
        WITH RECURSIVE tied (id) AS (
            VALUES (?)
            UNION SELECT other.node FROM tied JOIN aliases own ON own.node = tied.id JOIN aliases other USING (record)
        )
        SELECT id, document, namespace, name, value FROM tied JOIN nodes USING (id) LEFT JOIN descriptions USING (id)
        ORDER BY id
        """,
        id,
    )


def _document(members: Sequence[Any]) -> tuple[str, str]:
    names = "".join([f"\n{namespace}/{name}\n" for *_, namespace, name, _ in members])
    texts = [text for *_, value in members if value for _, text in searchable_fields(orjson.loads(value))]
    return _storable(folded(names)), _storable(" ".join(dict.fromkeys(folded(" ".join(texts)).split())))


def _replace_documents(db: Connection, documents: dict[int, tuple[str, str] | None]) -> None:
    """Stores or deletes documents, in order of id, since FTS5 starts a new segment whenever an id falls."""
    ids = sorted(documents)
    stored = db.rows("SELECT * FROM documents WHERE id IN (SELECT value FROM json_each(?))", orjson.dumps(ids).decode())
    before = {id: (names, words) for id, names, words in stored}
    changes = [(id, before.get(id), documents[id]) for id in ids if before.get(id) != documents[id]]
    db.run_many("DELETE FROM documents WHERE id = ?", ((id,) for id, _, new in changes if not new))
    db.run_many("REPLACE INTO documents VALUES (?, ?, ?)", ((id, *new) for id, _, new in changes if new))
    for number, part in enumerate(("names", "words")):
        texts = [(id, old and old[number], new and new[number]) for id, old, new in changes]
        db.run_many(
            f"INSERT INTO {part}_index ({part}_index, rowid, {part}) VALUES ('delete', ?, ?)",
            ((id, old) for id, old, new in texts if old and old != new),
        )
        db.run_many(
            f"INSERT INTO {part}_index (rowid, {part}) VALUES (?, ?)",
            ((id, new) for id, old, new in texts if new and old != new),
        )


def _storable(text: str) -> str:
    """Returns text without NUL characters, at which FTS5 stops reading."""
    return text.replace("\0", "\1")
