"""READ: turns an event's bytes into one small observation with normalised names. Start at `events.py`.

    parsing/  bytes to typed fields, within limits
    naming/   one spelling for each job and dataset
    engines/  what is known of each engine, as hints and signals
    files/    files of events, and backups

The modules beside them each read some facets into the observation.
"""
