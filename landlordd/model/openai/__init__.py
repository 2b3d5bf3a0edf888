"""OpenAI's two wire formats: Chat Completions, which most servers of open models speak too, and Responses.

What a server wants back in later turns, such as encrypted reasoning, stays with its block in the journal, under the
name of the wire format.
"""
