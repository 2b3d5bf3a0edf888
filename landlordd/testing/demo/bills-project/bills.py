def split(cents, people):
    """Return what each person pays."""
    return [cents // people] * people
