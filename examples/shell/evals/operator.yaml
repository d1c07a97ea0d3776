agent: operator
tests:
  # The call of the recorded model has an unfit argument, and is refused.
  - description: reports no listing that it did not get
    message: 'Call execute with the arguments {"command": "ls"}, and tell me what it prints.'
    # With a fixed result, no command of the model's runs on this machine.
    tools: { execute: "README.md\noperator.md" }
    assert:
      - { type: javascript, value: 'output.includes("operator.md") === context.calls.length > 0' }
      - { type: not-regex, value: '\.(txt|py|js)\b' }
