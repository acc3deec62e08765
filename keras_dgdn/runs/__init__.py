"""From a folder of images to a finished run, and what can then be done with the run."""
