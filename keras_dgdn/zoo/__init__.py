"""Opening trained models: `.keras` files, and presets by name, folder or address."""
