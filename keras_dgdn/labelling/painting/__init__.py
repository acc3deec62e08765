"""The labelling page for outlines, on which a person paints a few strokes."""
