# Changes no files. The findings are the tenant's output.
# landlordctl submit -f review-branch.yaml --source . --base main --json
contracts:
  - role: review
    agent_type: code-reviewer
    prompt: >
      Review the change that `git diff base` shows. Report only faults that you have confirmed
      by reading the code around them, or by running it.
    output_schema:
      type: array
      items:
        type: object
        required: [path, line, fault]
        properties:
          path: {type: string}
          line: {type: integer}
          fault: {type: string}
budget: {max_dollars: 2}
