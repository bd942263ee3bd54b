"""The models, as plain torch modules written over the operations."""
