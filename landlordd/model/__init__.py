"""This package calls models: it holds the Model protocol, its wire formats, errors, the back-off and prices."""
