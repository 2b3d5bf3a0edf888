"""A repository's own settings: working them out from its files, and finding and trusting `landlord.yaml`."""
