"""Reaches GitHub, Gitea and Forgejo from the client, with the user's own token. The daemon never holds it."""
