"""One module for each family of build tools. Each has a pure `detect`, which returns a recipe or None."""
