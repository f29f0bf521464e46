"""The link between tables and the monitor: reading set joints from a table, judging its rows, and `teach`."""
