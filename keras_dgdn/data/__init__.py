"""Reading images and their labels. Nothing here knows about models."""
