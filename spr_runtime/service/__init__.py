"""`spr serve`: a JSON API over HTTP, and an interactive page. Requires the extra `serve`.

A request passes through `middleware` (authentication and size limits), is parsed into one of the `bodies`, and goes to
the function in `handlers` that `routes` assigns to its path. Slow handlers run in `workers`. A set joint goes through
`fast_path` and `station_routes` to the `station`, which judges it and stores it in the journal.
"""
