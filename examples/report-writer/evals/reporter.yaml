agent: reporter
tests:
  - description: writes the figures to a file
    message: North sold 120 in May, and South 95.
    assert:
      - { type: javascript, value: '/120[^]*95/.test(context.files["report.csv"])' }
