"""A model in closed form as a whole: its answers, its graph and its file, all without Keras."""
