"""Options, each declared once with its default, limits and help. Free of torch, so that ``--help`` is quick."""
