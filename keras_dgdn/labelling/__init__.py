"""The page on which a person labels images, and the server behind it."""
