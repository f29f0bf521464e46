"""Evaluation of an exported model on joints that it was not trained on."""
