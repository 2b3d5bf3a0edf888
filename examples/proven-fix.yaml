# The fix must bring a test that fails without it, and may not touch the tests that are there.
# landlordctl submit -f proven-fix.yaml --source . "What goes wrong, and how to see it"
goal: A report with no rows crashes instead of printing its header
setup: pip install -e . pytest
verify: pytest -q
protect_existing: ["tests/**"]
require: proven
review: true
budget: {max_dollars: 4}
