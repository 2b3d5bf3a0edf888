"""All the text that Landlord writes for a model: system prompts, first messages, notes, tools and their results.

These modules take plain data and do no I/O. Two kinds of text come from elsewhere, because people read them too:
errors, such as why a file cannot be read or a host was refused, and the reasons for evictions.
"""
