# landlordctl submit -f fix-tests.yaml --source .
goal: Make the failing tests pass by fixing the code that they test
setup: pip install -e . pytest
verify: pytest -q
only: ["src/**"]
budget: {max_dollars: 3}
