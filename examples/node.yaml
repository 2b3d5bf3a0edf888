# landlordctl submit -f node.yaml --source . "What to change"
goal: Make the failing tests pass by mending the code that they test
setup: npm ci
verify: npm test
only: ["src/**"]
budget: {max_dollars: 3}
