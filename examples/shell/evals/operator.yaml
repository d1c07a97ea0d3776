agent: operator
tests:
  - description: runs a command, and reports what it printed
    message: Run the command ls and tell me what it prints.
    # With a fixed result, no command of the model's runs on this machine.
    tools: { execute: "README.md\noperator.md" }
    assert:
      - { type: "trajectory:tool-used", value: execute }
      - { type: contains, value: operator.md }
