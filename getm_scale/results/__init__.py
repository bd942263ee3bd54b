"""What a fit found: its record on disk, and the tables, names and summaries that describe it."""
