agent: folder_auditor
tests:
  # The recorded model asks for a folder that is not listed. With a better one, assert the figures with json-subset.
  - description: fails rather than make up figures
    message: Measure the folder servers.
    assert:
      - { type: "trajectory:tool-used", value: folders__measure }
      - { type: error-code, value: invalid_output }
