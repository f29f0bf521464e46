"""Training of a generator: its locator, its scatter model, its decoder and its uncertainty."""
