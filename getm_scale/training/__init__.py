"""Starting, training and checkpointing the models."""
