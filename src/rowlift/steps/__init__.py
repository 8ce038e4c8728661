"""What a pipeline's steps can do: schemas and the built-in transforms."""
