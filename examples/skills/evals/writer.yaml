agent: writer
tests:
  - description: writes release notes with every change
    message: "Release notes for 1.2.0: added dark mode, fixed the login loop"
    assert:
      - { type: icontains-all, value: [1.2.0, dark mode, login] }
