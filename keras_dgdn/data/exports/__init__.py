"""The exports of labelling tools. Each tool has a small reader, and all give the same rows."""
