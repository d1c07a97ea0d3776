agent: handbook_assistant
tests:
  - description: answers from the handbook
    message: Search the handbook for where to lock a bicycle.
    assert:
      - { type: "trajectory:tool-used", value: search_knowledge }
      - { type: icontains, value: shed }
