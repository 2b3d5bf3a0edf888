"""The program inside each container. Standard library only, Python 3.8 and later."""
