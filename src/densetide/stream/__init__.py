"""The stream engine: LeaDen-Stream (Amini and Wah, 2013)."""
