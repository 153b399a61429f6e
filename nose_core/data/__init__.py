"""Reading users' data, for any task. Importing the package itself loads nothing heavy."""
