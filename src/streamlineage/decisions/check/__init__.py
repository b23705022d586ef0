"""What will this change break? Compares a branch of dbt models or SQL files with the graph.

`harvest` reads the branch into a Proposal, which needs no graph and may travel to a server. `placing` finds its tables
and jobs in the graph, `comparing` works out what becomes of each table, and `answer` puts the rest together.
"""
