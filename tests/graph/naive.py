"""Traversal as the manual states it: every name resolved from all the records, and every pair of edges tried."""


class Naive:
    """Covers symlinks, and renames and drops of names that have none."""

    def __init__(self, records):
        self.edges = [record for topic, _, record in records if topic == "edges"]
        self.datasets = {record["name"]: record for topic, _, record in records if topic == "datasets"}

    def joined(self, name):
        pairs = [
            {teller, alias["name"]}
            for teller, record in self.datasets.items()
            for alias in record["aliases"]
            if not alias["renamed_at"]
        ]
        group = {name}
        for _ in pairs:
            group = group.union(*(pair for pair in pairs if pair & group))
        return frozenset(group)

    def ends(self, name):
        record = self.datasets.get(name, {})
        ends = [(record["dropped_at"], "")] if record.get("dropped_at") else []
        for new, other in self.datasets.items():
            ends += [
                (each["renamed_at"], new) for each in other["aliases"] if each["renamed_at"] and each["name"] == name
            ]
        return sorted(ends)

    def dataset(self, name, time, strictly=False):
        """Its names, and the DROP that ended it if it is an earlier incarnation."""
        ends = self.ends(name)
        lifecycle = self.datasets.get(name, {}).get("lifecycle", "active")
        later = [end for end in ends if end[0] > time or (end[0] == time and not strictly)]
        if not later and lifecycle == "active":
            return self.joined(name), ""
        end = later[0] if later else ends[-1]
        if end[1]:
            return self.dataset(end[1], end[0], strictly=True)
        return self.joined(name), "" if end == ends[-1] and lifecycle == "dropped" else end[0]

    def arrows(self):
        for edge in self.edges:
            reads = edge["kind"] == "read"
            name, job = (edge[end]["name"] for end in (("source", "target") if reads else ("target", "source")))
            time = max(each["event_time"] for each in [edge["observed"], *edge["declared"]] if each)
            found = [self.dataset(name, time)]
            while found[-1][1] and (reads or edge["declared"]):
                [former] = found[-1][0]
                found.append(self.dataset(former, found[-1][1], strictly=True))
            aliases = self.datasets.get(name, {}).get("aliases", [])
            if (reads or edge["declared"]) and any((each["renamed_at"] or "") >= time for each in aliases):
                found = dict.fromkeys([*found, self.dataset(name, "9999")])
            for node in found:
                yield (node, job, edge) if reads else (job, node, edge)

    def reach(self, start, downstream):
        arrows = [arrow if downstream else (arrow[1], arrow[0], arrow[2]) for arrow in self.arrows()]
        level, depth, depths, taken = [arrow for arrow in arrows if arrow[0] == start], 1, {}, []
        while level:
            taken += level
            for _, node, _ in level:
                depths.setdefault(node, depth)
            level = [
                arrow
                for arrow in arrows
                if arrow not in taken and any(_continues(before, arrow, downstream) for before in level)
            ]
            depth += 1
        depths.pop(start, None)
        return depths


def _continues(before, after, downstream):
    if before[1] != after[0]:
        return False
    if not isinstance(before[1], str):
        return True
    read, write = (before[2], after[2]) if downstream else (after[2], before[2])
    reading, writing = _pairs_by_reporter(read), _pairs_by_reporter(write)
    if any(read["source"]["name"] == each["name"] for listed in writing.values() for each in listed or ()):
        return True
    if any(listed is not None and reporter in reading for reporter, listed in writing.items()):
        return False
    return bool(read["declared"]) or None in writing.values()


def _pairs_by_reporter(edge):
    return {each.get("method"): each["fed_by"] for each in [edge["observed"], *edge["declared"]] if each}
