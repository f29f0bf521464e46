"""The journal: the record of each judgement and the drift state of each recipe, in one SQLite file."""
