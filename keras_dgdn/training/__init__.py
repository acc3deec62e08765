"""Recipes, and the terms, batches and callbacks that carry them out."""
