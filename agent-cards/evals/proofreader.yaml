agent: proofreader
tests:
  - description: corrects the spelling
    message: I recieved your leter yesterday.
    assert:
      - { type: contains-all, value: [received, letter] }
      - { type: not-contains, value: recieved }
