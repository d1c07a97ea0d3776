agent: folder_auditor
tests:
  - description: measures the folder that is named
    message: Measure the folder servers.
    assert:
      - { type: "trajectory:tool-args-match", value: { name: folders__measure, args: { path: servers } } }
      - { type: json-subset, value: { folders: [{ path: servers, files: 1 }] } }
