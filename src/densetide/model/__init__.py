"""A model that remembers: its rows, its settings and its runs, wherever they are stored. Start at ``model``."""
