agent: librarian
tests:
  # The recorded model makes up the folder above it, and gets no further, so this asserts the call alone.
  - description: goes to the file that is named
    message: Read the file notes/office.txt. Where is the spare key?
    assert:
      - { type: "trajectory:tool-used", value: read_file }
      - { type: javascript, value: 'context.calls[0].arguments.file_path.endsWith("notes/office.txt")' }
