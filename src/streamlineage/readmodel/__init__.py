"""The read model: the output topics in one SQLite database, from which every question is answered.

    Kafka, or a replay --> records.py --> writer.py --> the database --> reader.py --> graph, decisions, health
                           checks each    rows and                       filters by
                           record         offsets together               the caller's grants

It is only a cache. Whatever is in doubt is deleted, and read from Kafka again.
"""
