"""Faults of a worker's state directory."""

import resource
import shutil

import psutil

DAMAGE = {
    "sst-blocks": ("*.sst", "scratch"),
    "sst": ("*.sst", "overwrite"),
    "sst-deleted": ("*.sst", "delete"),
    "manifest": ("MANIFEST-*", "scratch"),
    "wal": ("*.log", "scratch"),
    "current": ("CURRENT", "overwrite"),
    "config": ("rocksdict-config.json", "overwrite"),
}


def delete_state(trial):
    with trial.striking() as name:
        directory = trial.kill(name).state_dir
    assert store_ids(directory), "there was no state to delete"
    shutil.rmtree(directory)
    trial.start(name)
    trial.await_workers()
    return f"{name} began with an empty directory"


def delete_state_in_use(trial):
    with trial.striking() as name:
        directory = trial.workers[name].state_dir
        before, logged = store_ids(directory), len(trial.log(name))
        shutil.rmtree(directory)
    trial.wait(lambda: store_ids(directory) - before, "the worker to make its stores again")
    assert "is damaged" in trial.log(name)[logged:], "the worker did not report it"
    assert (directory / "worker-id").exists(), "the worker no longer locks its directory"
    return f"{name} made its stores again, without a restart"


def old_copy(trial):
    name = trial.victim()
    partitions = trial.wait(lambda: trial.partitions(name), "the worker to be ready")
    with trial.striking(name):
        directory = trial.kill(name).state_dir
    copy = copy_of(directory)
    ids = store_ids(copy)
    trial.start(name)
    trial.await_workers()
    trial.flow(250)
    trial.wait(lambda: trial.workers[name].metric("events_total", outcome="accepted"), "the copy to be out of date")
    with trial.striking(name):
        trial.kill(name)
    put_back(copy, directory)
    with trial.returning(name, partitions):
        assert store_ids(directory) >= ids, "the old stores were not the ones opened"
    return f"{name} caught up from an old copy"


def corrupt(trial, kind):
    pattern, how = DAMAGE[kind]
    name = trial.victim()
    partitions = trial.wait(lambda: trial.partitions(name), "the worker to be ready")
    with trial.striking(name):
        # A clean stop moves everything from the write-ahead log into tables.
        directory = (trial.stop if pattern == "*.sst" else trial.kill)(name).state_dir
    files = sorted(file for file in directory.rglob(pattern) if file.stat().st_size)
    assert files, f"there is no {pattern} to damage"
    if kind == "sst-blocks":
        # The small tables are the engine's own, and damage to them would be met when the store is opened.
        files = list({file.parent: file for file in sorted(files, key=lambda file: file.stat().st_size)}.values())
    for file in files:
        _damage(file, how, trial.chance)
    before = store_ids(directory)

    def noticed():
        if "is damaged" in trial.log(name):
            return "the worker reported it, and restored"
        # RocksDB reads a write-ahead log up to the damage, and the changelog supplies the rest.
        if kind == "wal" and any("Corruption" in text for text in _texts(directory, "LOG")):
            return "RocksDB dropped the end of its log"
        if kind == "config" and any(text.startswith('{"') for text in _texts(directory, pattern)):
            return "rocksdict wrote them afresh"
        if "corrupt" in trial.log(name).lower() and store_ids(directory) - before:
            return "the engine reported it, and restored"
        return None

    with trial.returning(name, partitions):
        if not noticed():
            trial.stream.resend(1000)
        seen = trial.wait(noticed, "the damage to be met")
    trial.await_workers()
    assert "lock hold by current process" not in trial.log(name), "the worker left a damaged store open"
    return f"{len(files)} files of {name}: {seen}"


def full_disk(trial):
    name = trial.victim()
    worker = trial.workers[name]
    process = psutil.Process(worker.process.pid)
    usual, failures = process.rlimit(resource.RLIMIT_FSIZE), worker.metric("restarts_total", cause="disk")
    limit = trial.chance.choice((0, 4096))
    with trial.striking(name):
        process.rlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    trial.wait(lambda: worker.metric("restarts_total", cause="disk") >= failures + 2, "two failures to write")
    assert "make room" in trial.log(name), "the worker did not say that its disk is full"
    process.rlimit(resource.RLIMIT_FSIZE, usual)
    return f"{name} could not write past {limit} bytes, said so, and went on when it could"


def store_ids(directory):
    """RocksDB gives each new store an id."""
    return set(_texts(directory, "IDENTITY"))


def copy_of(directory):
    return shutil.copytree(directory, directory.with_suffix(".copy"))


def put_back(copy, directory):
    shutil.rmtree(directory)
    copy.rename(directory)


def _texts(directory, name):
    try:
        return [file.read_text(errors="replace") for file in directory.rglob(name)]
    except FileNotFoundError:
        return []  # The worker is deleting them.


def _damage(file, how, chance):
    content = bytearray(file.read_bytes())
    if how == "delete":
        file.unlink()
    elif how == "overwrite":
        file.write_bytes(chance.randbytes(len(content)))
    else:
        # A table's index and footer are spared, so it opens, and fails only when it is read.
        for at in range(len(content) // 8, len(content) // 2, 256):
            content[at] ^= 0xFF
        file.write_bytes(content)
