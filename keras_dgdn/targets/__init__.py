"""What a user gives beside the images, and how it is checked and split. Each kind has a file."""
