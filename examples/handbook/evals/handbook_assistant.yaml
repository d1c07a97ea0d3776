agent: handbook_assistant
tests:
  # The recorded model is too small to answer from what it found, so this asserts the search alone.
  - description: finds the passage that has the answer
    message: Search the handbook for where to lock a bicycle.
    assert:
      - { type: "trajectory:tool-used", value: search_knowledge }
      - { type: javascript, value: 'context.calls[0].result.includes("The shed behind the building")' }
