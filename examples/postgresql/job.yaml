# landlordctl submit -f job.yaml --source .
goal: Make `transfer` refuse to overdraw an account, as the failing test expects
image: postgresql
start: ./start-db
env: {PGHOST: /tmp, PGDATABASE: postgres}
verify: python -m pytest -q
only: [bank.py, schema.sql]
budget: {max_dollars: 2}
