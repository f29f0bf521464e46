"""The interactive page: its files in `static`, and the JSON views that they fetch. The browser computes no result."""
