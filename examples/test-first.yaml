# One tenant writes a test that must fail, and another, which may not touch it, makes it pass.
# landlordctl submit -f test-first.yaml --source . "What goes wrong, and how to see it"
goal: A report with no rows crashes instead of printing its header
contracts:
  - role: reproduce
    objective: Show the bug with a test in tests/test_regression.py, and fix nothing
    protect: ["src/**"]
    checkpoints:
      - name: test-fails
        description: The test fails because of the bug in the goal, and for no other reason
        # pytest exits 1 for a failing test, and with other numbers if it found or could run none.
        verify: pytest -q tests/test_regression.py; test $? = 1
        judge: true
  - role: fix
    objective: Fix the bug that tests/test_regression.py shows
    depends_on: [reproduce]
    protect: ["tests/**"]
    checkpoints:
      - name: test-passes
        verify: pytest -q
setup: pip install -e . pytest
# Without this, the contracts' own checks would run on the result, and the first one cannot hold there.
verify: pytest -q
only: ["src/**", "tests/test_regression.py"]
budget: {max_dollars: 5}
