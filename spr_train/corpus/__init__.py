"""Training corpora: the experimental design, the campaign that simulates it, and the storage format."""
