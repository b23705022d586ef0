"""What is late, and why?

    pace.py      when a dataset's next update is expected, and when it is overdue
    delays.py    the stretches in which one dataset should have been updated, and was not
    causes.py    from a delay up to its root cause, and down to what waits for it or was built from old data
    answer.py    the findings, and what they cannot know
    wording.py   a root cause in one sentence

Times are microseconds since 1970.
"""
