"""Presets: trained models in folders that anyone can publish."""
