agent: librarian
tests:
  - description: answers from a file
    message: Read the file notes/office.txt. Where is the spare key?
    assert:
      - { type: "trajectory:tool-used", value: read_file }
      - { type: icontains, value: front desk }
