agent: writer
tests:
  - description: writes a text that needs no skill
    message: "Use no function. Reply with one short sentence that tells the team: dark mode is ready."
    assert:
      - { type: icontains, value: dark mode }
      - { type: "not-trajectory:tool-used", value: read_skill }
