"""The scripted model's side of Chat Completions and Responses.

A request is checked by its own API's rules and then read into the Messages format, so one script serves all three.
"""
