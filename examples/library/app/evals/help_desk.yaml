agent: help_desk
tests:
  - description: passes a question about an invoice to billing
    message: In one sentence, what is an invoice number?
    assert:
      - { type: icontains, value: invoice }
      - { type: "trajectory:step-count", value: { type: model, min: 1, max: 1 } }
  - description: passes any other question to support
    message: In one sentence, how do I export my data?
    assert:
      - { type: icontains, value: export }
  - description: turns a password away before any model sees it
    message: My password is swordfish.
    assert:
      - { type: error-code, value: tool_failed }
      - { type: "trajectory:step-count", value: { max: 0 } }
