agent: code_guide
tests:
  - description: reads the code before it answers
    message: Read the file servers/folders.js. Which tools does it register?
    assert:
      - { type: "trajectory:tool-used", value: read_file }
      - { type: icontains-all, value: [measure, sum] }
